def test_a_subscription_replays_and_then_follows_until_it_is_ended(client):
    id = client.open()
    client.call("session.run", session_id=id, text="one")
    whole, late = (client.call("session.subscribe", session_id=id, after=after) for after in (None, 2))
    assert [each for each in client.notified("subscription.event") if each["subscription_id"] == late] == []
    dropped = client.call("session.subscribe", session_id=id, after=client.events(id)[-1]["sequence"])
    assert [client.call("session.unsubscribe", subscription_id=dropped) for _ in range(2)] == [True, False]
    assert client.notified("subscription.ended") == [{"subscription_id": dropped, "error": None}]

    client.call("session.prompt", session_id=id, text="hold")
    client.until(lambda message: message.get("params", {}).get("event", {}).get("text") == "Waiting.")
    client.call("session.close", session_id=id)

    for subscription, expected in ((whole, client.events(id)), (late, client.events(id)[2:]), (dropped, [])):
        ended = {"subscription_id": subscription, "error": None}
        client.until(lambda message, ended=ended: message.get("params") == ended)
        sent = client.notified("subscription.event")
        assert [each["event"] for each in sent if each["subscription_id"] == subscription] == expected
    assert client.error("session.subscribe", session_id=id)["data"]["type"] == "SessionClosed"
