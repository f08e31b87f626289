"""A judge that answers ragas's prompts by looking each statement up in the context."""

import json


def judge(prompt, spoil=lambda rows: rows):
    given = json.JSONDecoder().raw_decode(prompt[prompt.rindex("input: {") + 7 :])[0]
    if "answer" in given:
        return json.dumps({"statements": given["answer"].split(" Also: ")})
    rows = [
        {
            "statement": statement,
            "reason": "CONTRADICTED" if " not " in statement else "",
            "verdict": int(statement in given["context"]),
        }
        for statement in given["statements"]
    ]
    return f"```json\n{json.dumps({'statements': spoil(rows)})}\n```"
