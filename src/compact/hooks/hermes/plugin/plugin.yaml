name: compact
version: "1"
description: Cuts the context when that pays, and keeps what was learned in a wiki.
hooks:
  - pre_llm_call
  - pre_api_request
  - transform_tool_result
  - on_session_finalize
