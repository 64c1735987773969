"""Fields that are known not to shape the prompt. Any other that no reader takes is reported."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What people and programs note beside a row, a message or a request.
LABELS = _names(
    """id _id uuid idx index row_id custom_id conversation_id session_id prompt_id question_id
    chat_id thread_id thread dialogue_id dialog_id conv_id sample_id example_id
    request_id trace_id hash metadata meta source dataset split subset category
    task topic domain
    tags language lang license model title url created created_at create_time update_time timestamp
    time ts date level logger __index_level_0__"""
)

# Of OpenAI's two APIs, Anthropic's, vLLM, llama.cpp, OpenRouter and Ollama. Fields that hold only
# numbers or booleans need no entry.
REQUEST = LABELS | _names(
    """temperature stream stream_options stop stop_sequences stop_token_ids user store include
    tool_choice function_call service_tier prompt_cache_key prompt_cache_retention
    safety_identifier client_metadata truncation modalities verbosity logit_bias prediction
    context_management cache_control cache_salt anthropic_version anthropic_beta betas container
    inference_geo speed provider transforms route models usage samplers grammar bad_words
    structured_outputs guided_json guided_regex guided_choice guided_grammar options keep_alive
    extra_headers"""
)
REASONING_SETTINGS = _names("summary generate_summary exclude enabled max_tokens")
TEXT_SETTINGS = _names("verbosity")
TEMPLATE_SETTINGS = _names("enable_thinking add_generation_prompt")
THINKING_SETTINGS = _names("type budget_tokens display")
RESPONSE_FORMAT = _names("strict")

MESSAGE = LABELS | _names(
    """status cache_control annotations end_turn logprobs finish_reason partial prefix signature
    provider_specific_fields reasoning_details tool_call_id encrypted_content phase stop_reason
    internal_chat_message_metadata_passthrough"""
)
# A result is tied to its call, which says all this already.
RESULT = _names("name tool_name channel recipient namespace is_error success")
PART = _names("id index annotations logprobs citations cache_control signature format closed")
CALL = _names("id index type status cache_control caller extra_content provider_specific_fields")

# The last line holds MCP's, which are for the client and its user.
TOOL = _names(
    """type strict cache_control defer_loading allowed_callers eager_input_streaming
    title annotations outputSchema output_schema icons execution _meta"""
)
TOOL_LIST = _names("jsonrpc id nextCursor _meta")
