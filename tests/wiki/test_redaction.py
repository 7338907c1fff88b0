import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.wiki.markup import clip
from compact.wiki.redaction import redact

# Made up, and put together here so that no scanner takes this file for a leak.
RANDOM = "Zq81xKp03LmN7vBt55RcYw29HdGf64Js"
SECRETS = [
    *(("the key {} works", prefix + RANDOM) for prefix in ("sk-ant-api03-", "sk-proj-", "sk-", "ghp_", "github_pat_")),
    *(("用{}登录", prefix + RANDOM) for prefix in ("glpat-", "xoxb-", "AIza", "sk_live_", "npm_", "hf_")),
    ("id {}", "AKIA" + "J7Q2M4XW9PLK3ZRT"),
    ("jwt {}", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}"),
    ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", RANDOM),
    ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}", RANDOM * 2),
    ("postgres://app:{}@db.internal/app", "s3cr@t!pw"),
    ("redis://:{}@cache:6379", "swordfish"),
    ("https://{}@example.com/repo.git", RANDOM),
    ("curl -H 'Authorization: Bearer {}' host", "abcdefghij"),
    ("curl -u admin:{} host", "swordfish"),
    ("mysql -u root -p{} app", "swordfish"),
    ("export AWS_SECRET_ACCESS_KEY={}", f"{RANDOM}/+xY"),
    ("STRIPE_KEY={} make run", RANDOM),
    ("DB_PASSWORD={} pytest", "swordfish"),
    ('{{"api_key": "{}"}}', RANDOM),
    ('{{\\"password\\": \\"{}\\"}}', "swordfish"),
    ("password = '{}'", "correct horse battery"),
    ("db:\n  password: {}\n", "swordfish"),
    ("deploy --token {}", RANDOM),
    ("https://host/path?access_token={}&page=2", RANDOM),
    ("Always log in with the password {}.", "hunter2"),
    ("The password for the staging database is {}.", "Tr0ub4dor"),
    ("The password is `{}`.", "swordfish"),
    ("Use the API key {} for staging.", RANDOM),
    ("数据库密码是{}，不要提交", "swordfish"),
    ("密钥：{}", RANDOM),
    ("it printed {} and stopped", RANDOM),
    *(
        (around, "Zq8xK2mPv9Lw4R")
        for around in (
            "SECRET_KEY_BASE={} rake",
            "GITHUB_PAT={} npm run build",
            "API_KEY_PROD={} pytest",
            "apiKeyStaging: '{}',",
            '--connection "Server=db;Uid=sa;Pwd={};"',
            "https://maps.example.com/v1?key={}&zoom=2",
            "https://blob.example.com/f?sv=1&sig={}",
            "aws configure set aws_secret_access_key {}",
            'os.Setenv("API_KEY", "{}")',
            "| password | {} |",
            "**Password:** {}",
            "Das Passwort für die Datenbank ist {}.",
            "La contraseña es {}",
            "Le mot de passe est {}",
            "Пароль от базы: это {}",
            "пароль {}",
            "비밀번호는 {}입니다",
            "Server=db;PWD={{{}}};",
            "sqlplus scott/{}@db",
            "curl -H 'Authorization: {}' host",
            "https://{}@errors.example.com/1",
        )
    ),
    *(
        (around, secret)
        for secret in ("Zq8xK2mPv9Lw4R", "sunshine2024x")
        for around in (
            "DB_PASSWORD_READONLY_REPLICA_EU_WEST={} npm start",
            "API_KEY_SENDGRID={} make",
            "SECRET_KEY_CORPORATE={} make",
            "APIKEYPROD={} make",
            "API_TOKENS={} make",
            "ADMINPASS={} make",
            "curl -H 'X-Api-Key: {}' host",
            "https://maps.example.com/v1?key={}",
            "cqlsh -u cassandra -p {}",
            'password: str = "{}"',
            'connection.setPassword("{}")',
            "use {} as the password",
            "Here is the password:\n{}",
            "the API key is {}",
            "密码设置为 {}",
            "пароль от базы {}",
            "heslo je {}",
        )
    ),
    ("postgres://app:{}@db/app", "a/Zq8xK2#mPv9"),
    *(
        (around, "swordfish")
        for around in (
            "sqlcmd -S db -U sa -P {} -Q x",
            "mongosh -u root -p {}",
            "az login -u me -p '{}'",
            "tool --db-password {} run",
            "keytool -storepass {}",
            "curl https://host \\\n  -u admin:{}",
            "echo {} | sudo -S true",
            "CREATE USER a IDENTIFIED BY '{}';",
            "ALTER ROLE a PASSWORD '{}';",
            "<password>{}</password>",
            "- name: DB_PASSWORD\n  value: {}",
            "app:{}@tcp(db:3306)/app",
            "PGPASSWORD_RO={} psql",
        )
    ),
]


@pytest.mark.parametrize(("around", "secret"), SECRETS)
def test_a_secret_is_taken_out_and_its_surroundings_stay(around, secret):
    redacted = redact(around.format(secret))
    assert secret[-6:] not in redacted
    assert "REDACTED" in redacted
    assert "PRIVATE KEY" in around or redacted == around.format("REDACTED")
    assert redact(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 and 123e4567-e89b-12d3-a456-426614174000",
        "max_tokens=4096 and token_count: 12000",
        "token = lexer.next_token()",
        "password: str",
        "The password is checked by `auth.py`, and the token is refreshed hourly.",
        "API_KEY=$OPENAI_API_KEY and postgres://app:${PASSWORD}@db/app",
        "the task-runner-with-a-rather-long-name and scikit-learn",
        "http://localhost:8080/users/@me",
        "[Set the token: why](findings/set-the-token-1a2b3c4d.md)",
        "密码必须加密保存",
        "--- PASS: TestParseHTTP2ResponseWithUTF8Body (0.01s)",
        "PASSWORD_FILE=/run/db and sort_key=created_at and docker run -u 1000:1000",
        "MAX_TOKENS=100000000 AUTHOR=jane2024doe PWD=/home/me2/project1",
        "docker run -u 1000 -p 127.0.0.1:8080:80 and mysql -u root -p app_development",
        "Fix the password reset in commit 9fceb02d0a, with OAuth2Client",
        "msg_01Zq81xKp03LmN7vBt55RcYw29",
    ],
)
def test_harmless_text_stays(text):
    assert redact(text) == text


def test_only_the_start_of_a_value_is_judged():
    """Judging all of each value of `key=key=…` takes time that grows with the square of its length."""
    assert redact(f"key={'1-a' * 70}{'word' * 190}") == "key=REDACTED"


@given(st.sampled_from(SECRETS), st.integers(10, 80))
def test_shortening_never_leaves_half_a_secret(case, length):
    around, secret = case
    assert secret[-20:][:6] not in clip(around.format(secret), length)
