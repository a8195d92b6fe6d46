from store.integrations.setup import configure


def tool(name, description):
    return {"name": name, "description": description, "input_schema": {"type": "object"}}


def test_a_redacted_system_prompt_and_tool_stay_redacted(alice):
    chat, system, tools = alice.conversation("c"), [{"type": "text", "text": "Key k-17."}], [tool("a", "Uses k-17.")]
    configure(chat, system, tools, "anthropic")
    alice.redact("k-17")
    for each in (chat, chat.fork("early", at=1)):
        assert configure(each, system, tools, "anthropic") is None
        configure(each, system, [tool("b", "New."), *tools], "anthropic")
        assert each.prompt()["tools"] == [tool("b", "New."), tool("a", "Uses [redacted].")]
    assert "k-17" not in "".join(alice.export())


def test_a_prompt_that_speaks_of_redaction_can_be_edited(alice):
    chat = alice.conversation("c")
    chat.append({"role": "user", "content": "Key k-17"})

    def assert_recorded(*systems):
        for system in systems:
            assert configure(chat, system, None, "anthropic").data["system"] == system

    assert_recorded("Hide names as [redacted].", "Hide names as stars.")
    alice.redact("k-17")
    assert_recorded("Hide names as [redacted].", "Hide names as [redacted]. Be brief.")
