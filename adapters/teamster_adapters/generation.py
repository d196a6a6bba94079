"""The system prompt of `generate`, in place of an agent's own, which is long and mostly about its tools."""

from teamster.model.options import Options, Purpose

PROMPT = "Answer the request directly, with only the text that it asks for."


def system_prompt(options: Options) -> str | None:
    """The prompt that is to replace the agent's own, if any."""
    return PROMPT if options.system_prompt is None and options.purpose == Purpose.GENERATE else options.system_prompt
