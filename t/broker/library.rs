//! Prompts, resources, templates and completion.

use super::rig::*;
use crate::http::rig::{Listening, Post, TOKEN};
use crate::support::*;

fn stocked<'a>(home: &'a Home, name: &str, revision: Revision) -> Mock<'a> {
    let mock = Mock::of(home, name, revision);
    mock.set("prompts", json!([{"name": "review", "x-more": 1}]));
    mock.set(
        "resources",
        json!([{"name": "own", "uri": format!("{name}://own")}, {"name": "both", "uri": "file:///both"}]),
    );
    mock.set("resourceTemplates", json!([{"name": "t", "uriTemplate": format!("doc://{name}/{{id}}")}]));
    mock
}

#[test]
fn everything_that_two_children_offer_is_listed_and_reaches_its_owner() {
    for revision in [Revision::V2025_11, Revision::V2026_07] {
        let home = Home::create();
        let (a, b) = (stocked(&home, "a", Revision::V2025_06), stocked(&home, "b", Revision::V2026_07));
        let mut session = broker_for(&home, revision, json!({}), &["a", &a.target, "b", &b.target]);
        let mut ask = |method, params| session.request(method, params).result().clone();
        assert_eq!(
            ask("prompts/list", json!({}))["prompts"],
            json!([{"name": "a.review", "x-more": 1}, {"name": "b.review", "x-more": 1}])
        );
        let resources = [
            ("a.own", "a://own"),
            ("a.both", "broker:a/file:///both"),
            ("b.own", "b://own"),
            ("b.both", "broker:b/file:///both"),
        ];
        assert_eq!(
            ask("resources/list", json!({}))["resources"],
            json!(resources.map(|(name, uri)| json!({"name": name, "uri": uri})))
        );
        assert_eq!(
            ask("resources/templates/list", json!({}))["resourceTemplates"][1],
            json!({"name": "b.t", "uriTemplate": "doc://b/{id}"})
        );

        for (name, mock) in [("a", &a), ("b", &b)] {
            assert_eq!(
                ask("prompts/get", json!({"name": format!("{name}.review")}))["description"],
                format!("{} review", mock.dir())
            );
            for uri in ["NAME://own", "NAME://unlisted", "doc://NAME/7", "broker:NAME/file:///both"]
                .map(|uri| uri.replace("NAME", name))
            {
                assert_eq!(
                    ask("resources/read", json!({"uri": uri}))["contents"],
                    json!([{"uri": uri, "text": mock.dir()}])
                );
            }
            let mut complete = |reference| {
                ask("completion/complete", json!({"ref": reference, "argument": {"name": "id", "value": ""}}))
            };
            assert_eq!(
                complete(json!({"type": "ref/prompt", "name": format!("{name}_review")}))["completion"]["values"][0],
                "review"
            );
            complete(json!({"type": "ref/resource", "uri": format!("doc://{name}/{{id}}")}));
            assert_eq!(mock.heard("completion/complete").len(), 2);
        }
        let missing = if revision == Revision::V2026_07 { -32602 } else { -32002 };
        let contested = session.request("resources/read", json!({"uri": "file:///both"}));
        assert_contains(
            &contested.assert_rpc_error(missing).to_string(),
            "broker:a/file:///both or broker:b/file:///both",
        );
        session.request("resources/read", json!({"uri": "private://x"})).assert_rpc_error(missing);
        session.request("prompts/get", json!({"name": "a.none"})).assert_rpc_error(-32602);
        assert_eq!((a.heard("resources/read").len(), b.heard("resources/read").len()), (4, 4));
        if level() > 0 && clients_installed() && has_schemas() {
            session.assert_matches_schema();
        }
    }
}

#[test]
fn a_link_in_a_result_leads_back_to_the_child_that_gave_it() {
    let home = Home::create();
    let (a, b) = (Mock::new(&home, "a"), Mock::new(&home, "b"));
    let mut session = broker(&home, &["a", &a.target, "b", &b.target]);
    let result = json!({"content": [{"type": "resource_link", "name": "n", "uri": "job://1"}]}).to_string();
    let links = ["a.do", "b.do"]
        .map(|tool| session.call(tool, steps(json!([["result", result]]))).result()["content"][0]["uri"].clone());
    assert_eq!(links, ["job://1", "broker:b/job://1"]);
    for (uri, mock) in links.iter().zip([&a, &b]) {
        assert_eq!(session.request("resources/read", json!({"uri": uri})).result()["contents"][0]["text"], mock.dir());
    }
}

#[test]
fn a_subscription_crosses_the_generations_and_outlasts_a_restart() {
    let generations = [Revision::V2025_11, Revision::V2026_07];
    for (caller, child) in generations.into_iter().flat_map(|caller| generations.map(|child| (caller, child))) {
        let home = Home::create();
        let mock = stocked(&home, "a", child);
        let mut session = broker_for(&home, caller, json!({}), &["a", &mock.target]);
        if caller == Revision::V2026_07 {
            session.begin(
                "subscriptions/listen",
                json!({"notifications": {"resourceSubscriptions": ["a://own", "no://such"]}}),
            );
            let agreed = session.message("notifications/subscriptions/acknowledged");
            assert_eq!(agreed["params"]["notifications"], json!({"resourceSubscriptions": ["a://own"]}));
        } else {
            session.request("resources/subscribe", json!({"uri": "a://own"})).result();
            let too_long = json!({"uri": format!("a://{}", "x".repeat(3000))});
            session.request("resources/subscribe", too_long).assert_rpc_error(-32602);
        }
        session.call("a.do", steps(json!([["exit", 1]]))).assert_tool_error("ended");
        let updated = |uri: &str| json!(["notify", "notifications/resources/updated", {"uri": uri}]);
        session.call("a.do", steps(json!([updated("file:///both"), updated("a://own")]))).assert_ok();
        assert_eq!(session.message("notifications/resources/updated")["params"]["uri"], "a://own");
        let told = [mock.heard("resources/subscribe"), mock.heard("subscriptions/listen")].concat();
        assert_eq!(told.iter().filter(|message| message.to_string().contains("a://own")).count(), 2);
    }
}

#[test]
fn a_subscription_covers_the_parts_of_its_resource() {
    let home = Home::create();
    let mut session = broker(&home, &["a", &stocked(&home, "a", Revision::V2025_03).target]);
    session.request("resources/subscribe", json!({"uri": "a://own"})).result();
    let updated = |uri: &str| json!(["notify", "notifications/resources/updated", {"uri": uri}]);
    session.call("a.do", steps(json!([updated("a://own-not"), updated("a://own/part")]))).assert_ok();
    assert_eq!(session.message("notifications/resources/updated")["params"]["uri"], "a://own/part");
}

#[test]
fn an_embedded_resource_can_be_read_again() {
    let home = Home::create();
    let (a, b) = (Mock::of(&home, "a", Revision::V2025_03), Mock::new(&home, "b"));
    let mut session = broker(&home, &["a", &a.target, "b", &b.target]);
    let result = json!({"content": [{"type": "resource", "resource": {"uri": "job://1", "text": "so far"}}]});
    assert_eq!(*session.call("a.do", steps(json!([["result", result.to_string()]]))).result(), result);
    assert_eq!(session.request("resources/read", json!({"uri": "job://1"})).result()["contents"][0]["text"], a.dir());
}

#[test]
fn a_child_hears_when_the_last_follower_has_left_and_may_then_go_idle() {
    let generations = [Revision::V2025_11, Revision::V2026_07];
    for (caller, child) in generations.into_iter().flat_map(|caller| generations.map(|child| (caller, child))) {
        let home = Home::create();
        let mock = stocked(&home, "a", child);
        let mut session = broker_for(&home, caller, json!({}), &["a", &mock.target]);
        let spellings = ["a://own", "broker:a/a://own"];
        let streams = spellings.map(|uri| follow(&mut session, caller, uri));
        unfollow(&mut session, streams[0], spellings[0]);
        let updated = json!([["notify", "notifications/resources/updated", {"uri": "a://own"}]]);
        session.call("a.do", steps(updated)).assert_ok();
        session.receive("the update", |message| message["params"]["uri"] == spellings[1]);
        assert_eq!(mock.heard("resources/unsubscribe"), [] as [Value; 0]);

        unfollow(&mut session, streams[1], spellings[1]);
        if child == Revision::V2026_07 {
            let third = mock.hears("subscriptions/listen", 3);
            assert_eq!(third["params"]["notifications"]["resourceSubscriptions"], json!([]));
        } else {
            assert_eq!(mock.hears("resources/unsubscribe", 1)["params"]["uri"], "a://own");
        }
    }
    let home = Home::create();
    let mock = stocked(&home, "a", Revision::V2025_11);
    let mut session = broker(&home, &["a", &mock.target, "--idle", "0.5"]);
    wait_until("a subscription", || {
        session.request("resources/subscribe", json!({"uri": "broker:a/a://own"})).0["result"].is_object()
    });
    unfollow(&mut session, None, "broker:a/a://own");
    mock.process().wait_until_gone();
}

/// Returns the ID of a 2026 client's stream.
fn follow(session: &mut Session, revision: Revision, uri: &str) -> Option<u64> {
    if revision != Revision::V2026_07 {
        session.request("resources/subscribe", json!({"uri": uri})).result();
        return None;
    }
    let stream = session.begin("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": [uri]}}));
    session.message("notifications/subscriptions/acknowledged");
    Some(stream)
}

fn unfollow(session: &mut Session, stream: Option<u64>, uri: &str) {
    match stream {
        Some(stream) => session.cancel(stream),
        None => _ = session.request("resources/unsubscribe", json!({"uri": uri})).result(),
    }
}

#[test]
fn the_subscriptions_of_a_session_fill_a_childs_limit_and_end_with_it() {
    let home = Home::create();
    let mock = stocked(&home, "a", Revision::V2025_11);
    let server =
        Listening::start(&mut home.command("mcp-multibroker", &["--bind", ":0", "--token", TOKEN, "a", &mock.target]));
    let [first, second] = [(); 2].map(|()| server.initialize(json!({})));
    let mut wire = server.connect();
    let mut subscribe = |session: &str, number: usize| {
        let params = json!({"uri": format!("broker:a/a://{number}")});
        let request = Post::mcp(&server.path, Revision::V2025_11, "resources/subscribe", params);
        wire.ask(&request.with("Mcp-Session-Id", session).with("Accept", "application/json")).body
    };
    (0..256).for_each(|number| assert_contains(&subscribe(&first, number), "\"result\""));
    assert_contains(&subscribe(&second, 256), "unsubscribe from one first");
    server.ask(&Post::bare("DELETE", &server.path).with("Mcp-Session-Id", &first));
    mock.hears("resources/unsubscribe", 256);
    assert_contains(&subscribe(&second, 256), "\"result\"");
}
