"""`compact doctor --self-test`: runs the user's own clients against a loopback provider, to see whether cuts arrive."""
