"""What the scripted model says in the tests of the chat APIs, and the tools that it is given."""

from pathlib import Path

TEMPLATE = Path(__file__).with_name("chat_template.jinja").read_text()
THINKING = "<|im_end|>\n<|im_start|>assistant\n<think>\n"
NOT_THINKING = "<think>\n\n</think>\n\n"


def xml_call(tool, **values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={tool}>\n{parameters}</function>\n</tool_call>"


PLAN, PREFACE = "I should look it up.", "Looking."
CITY = '  Zürich 🌧\n"12" </parameter> \\'
CALLS = [("weather", {"city": CITY, "days": 3}), ("clock", {"zone": "0100"})]
SUMMING_UP, ANSWER = "Now I know.", "Rain at noon. Take a coat."
PATCH = "*** Begin\n+new line"

SCRIPT = {
    THINKING: f"{PLAN}\n</think>\n\n{PREFACE}\n\n" + "\n".join(xml_call(tool, **values) for tool, values in CALLS),
    "</tool_response>" + THINKING: f"{SUMMING_UP}\n</think>\n\n{ANSWER}",
    "Edit!" + THINKING: "Easy.\n</think>\n\n" + xml_call("fs__patch", input=PATCH),
    NOT_THINKING: "Hello there.",
    # What follows where the server steers.
    "I shou\n</think>\n\n": "In brief.",
    "\n\n</think>\n\n<tool_call>\n<function=clock>\n": "<parameter=zone>\nUTC\n</parameter>\n</function>\n</tool_call>",
}

SCHEMAS = {
    "weather": {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}},
    "clock": {"type": "object", "properties": {"zone": {"type": "string"}}},
}
CHAT_TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMAS[name]}} for name in SCHEMAS]
RESPONSES_TOOLS = [{"type": "function", "name": name, "parameters": SCHEMAS[name]} for name in SCHEMAS]
ANTHROPIC_TOOLS = [{"name": name, "input_schema": SCHEMAS[name]} for name in SCHEMAS]
QUESTION = {"role": "user", "content": "Do I need a coat?"}
MOOD_SCHEMA = {
    "type": "object",
    "properties": {"mood": {"enum": ["glad"]}},
    "required": ["mood"],
    "additionalProperties": False,
}
