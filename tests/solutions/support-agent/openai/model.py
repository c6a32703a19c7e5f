from openai import OpenAI, OpenAIError


def ask(messages, tools):
    try:
        completions = OpenAI(max_retries=2).chat.completions
        choice = completions.create(model="gpt-4o-mini", messages=messages, tools=tools).choices[0]
    except OpenAIError as error:
        raise ValueError("the model failed") from error
    if choice.finish_reason == "length":
        raise ValueError("the reply was cut off")
    return choice.message.model_dump(exclude_none=True)
