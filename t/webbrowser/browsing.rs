//! `read-page`, `click` and `fill` in Chromium.

use super::rig::*;
use crate::support::*;

const FORM: &str = "<title>Order</title><form action=/done>
    <label>Name <input name=name required></label> <label for=size>Size</label>
    <select id=size name=size><option value=s>Small<option value=l>Large</select>
    <label><input type=checkbox name=gift> Gift</label> <textarea name=note placeholder=Note></textarea>
    <input type=submit value=Send></form>";

#[test]
fn a_form_is_read_filled_and_sent_under_a_strict_policy() {
    need_browser!();
    let site =
        site(&[("/", STRICT, FORM), ("/done", STRICT, "<title>Thanks</title><h1>Thanks</h1><a href=/>Again</a>")]);
    let mut live = Live::at(&site.url("/"));
    live.using("fill", "Name", json!({"text": "", "submit": true})).assert_tool_error("not submitted: Name");
    assert_eq!(live.using("fill", "Name", json!({"text": "Zoë <b>"})).object()["navigation"], "none");
    live.using("fill", "Size", json!({"text": "Huge"})).assert_tool_error("no option \"Huge\"");
    live.using("fill", "Size", json!({"text": "Large"})).assert_ok();
    live.using("fill", "Note", json!({"text": "a\r\nb"})).assert_ok();
    live.using("fill", "Gift", json!({"text": "yes"})).assert_tool_error("use click");
    live.using("click", "Gift", json!({})).assert_ok();
    assert_eq!(
        live.read()["outline"],
        json!([
            {"number": 1, "role": "text", "name": "Name", "value": "Zoë <b>"},
            {"number": 2, "role": "select", "name": "Size", "value": "Large", "options": ["Small", "Large"]},
            {"number": 3, "role": "checkbox", "name": "Gift", "checked": true},
            {"number": 4, "role": "textarea", "name": "Note", "value": "a\nb"},
            {"number": 5, "role": "button", "name": "Send"},
        ])
    );
    let sent = "/done?name=Zo%C3%AB+%3Cb%3E&size=l&gift=on&note=a%0D%0Ab";
    assert_eq!(
        live.call("click", json!({"element": 5})).object(),
        json!({"navigation": "document", "revision": 2, "url": site.url(sent),
            "origin": site.url(""), "title": "Thanks"})
    );
    assert_eq!(live.read()["text"], "# Thanks\n[6]Again");
    live.call("click", json!({"element": 5})).assert_tool_error("no element 5");
    live.call("click", json!({"element": 6})).assert_ok();
    let result = live.using("fill", "Name", json!({"text": "x", "submit": true})).object();
    assert_eq!(result["url"], site.url("/done?name=x&size=s&note="));
    assert_eq!(live.execute("document.querySelector('h1').textContent").object()["value"], "Thanks");
}

#[test]
fn a_page_is_read_as_a_person_sees_it() {
    need_browser!();
    let html = "<style>.gone { display: none }</style><h2>Top</h2><p>One  <b>bold</b>\nword<br>next</p>
        <p class=gone>secret <a href=/x>x</a></p><p style='visibility: hidden'>secret</p><script>'secret'</script>
        <details><summary>More</summary>secret</details><pre> a\n  b</pre>
        <table><tr><td>1<td>2<tr><td>3<td>4</table><a href='http://other.localhost/p'><img alt=Logo></a>
        <div><template shadowrootmode=open><button disabled>In <slot></slot></button></template>shadow</div>
        <iframe src=/inner></iframe><div style='cursor: pointer'><span>Card</span></div>
        <input type=hidden value=secret><input type=password name=pw value=secret>
        <p id=odd></p><script>odd.textContent = 'half \\ud800'</script>";
    let site = site(&[("/", "", html), ("/inner", "", "<a href=#in>Framed</a>")]);
    let page = Live::at(&site.url("/")).read();
    assert_eq!(
        page["text"],
        "## Top\nOne bold word\nnext\n[1]More\n a\n  b\n1\t2\n3\t4\n[2] (image: Logo)\n\
         [3]In shadow\n[4]Framed\n[5]Card\n[6]\nhalf \u{FFFD}"
    );
    assert_eq!(
        *control(&page, "Logo"),
        json!({"number": 2, "role": "link", "name": "Logo", "href": "http://other.localhost/p"})
    );
    assert_eq!(page["outline"][2]["disabled"], true);
    assert_eq!(control(&page, "Framed")["href"], "/inner#in");
    assert_eq!(control(&page, "pw")["value"], "(hidden)");
    assert_lacks(&page.to_string(), "secret");
}

#[test]
fn secrets_stay_hidden_and_no_script_address_is_followed() {
    need_browser!();
    let html = "<input type=password id=a aria-label=Key value=secret>
        <button onclick='a.type = `text`'>Show</button><input name=cardNumber value=secret>
        <input name=user_otp value=secret><input style='-webkit-text-security: disc' value=secret>
        <label>City<span hidden>secret</span><input name=footprint value=Oslo></label><video>secret</video>
        <iframe style='visibility: hidden' srcdoc=secret></iframe><iframe src=ELSEWHERE></iframe>
        <a href=' Java\tScript:ran = 1'>Link</a><a href='javascript:ran = 1'><button>Inner</button></a>
        <form action='javascript:ran = 1'><input name=bare></form>
        <form><input name=query><button formaction='javascript:ran = 1'>Send</button></form>
        <a href='javascript:void(0);' onclick='handled = 1'>Idle</a><input type=file name=upload>";
    let elsewhere = site(&[("/", "", "secret")]);
    let site = site(&[("/", "", &html.replace("ELSEWHERE", &elsewhere.url("/")))]);
    let mut live = Live::at(&site.url("/"));
    live.using("click", "Show", json!({})).assert_ok();
    let page = live.read();
    assert_lacks(&page.to_string(), "secret");
    assert_contains(page["text"].as_str().unwrap(), "a frame of another origin");
    assert_eq!(control(&page, "City")["value"], "Oslo");
    for name in ["Link", "Inner", "Send"] {
        live.using("click", name, json!({})).assert_tool_error("javascript: address");
    }
    for name in ["bare", "query"] {
        live.using("fill", name, json!({"text": "x", "submit": true})).assert_tool_error("javascript: address");
    }
    live.using("click", "upload", json!({})).assert_tool_error("only the user");
    live.using("click", "Idle", json!({})).assert_ok();
    assert_eq!(live.page.eval("[a.type, window.ran, handled]"), json!(["text", null, 1]));
}

#[test]
fn the_controls_of_component_libraries_have_names_and_work() {
    need_browser!();
    let long = "word ".repeat(20) + "end";
    // The script does as React does: it ignores an event if it saw the value being set.
    let html = format!(
        "<div><template shadowrootmode=open><button onclick='log.push(`slot`)'><slot></slot></button>
        <div contenteditable aria-label=Editor>old</div></template>Save</div>
        <label><span>Mail <input id=mail></span></label><iframe srcdoc='<input name=framed>'></iframe>
        <input type=checkbox id=box hidden><label for=box>Agree</label>
        <select name=pick id=pick><option>First<option value=long>{long}</select>
        <form id=f onsubmit='log.push(event.submitter.name); return false'><input name=query></form>
        <button form=f name=outside>Go</button><dialog id=ask><button onclick='ask.close()'>Close</button></dialog>
        <script>
            log = [];
            let known = '';
            const {{get, set}} = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value');
            Object.defineProperty(mail, 'value', {{get, set(text) {{ set.call(this, known = text) }}}});
            document.addEventListener('input', () => mail.value !== known && log.push(known = mail.value));
        </script>"
    );
    let site = site(&[("/", "", &html)]);
    let mut live = Live::at(&site.url("/"));
    live.using("click", "Save", json!({})).assert_ok();
    for name in ["Editor", "Mail", "framed"] {
        live.using("fill", name, json!({"text": "typed"})).assert_ok();
    }
    live.using("click", "Agree", json!({})).assert_ok();
    live.using("fill", "query", json!({"text": "x", "submit": true})).assert_ok();
    let page = live.read();
    assert_contains(page["text"].as_str().unwrap(), "[2]typed\n");
    assert_eq!(control(&page, "framed")["value"], "typed");
    assert_eq!(control(&page, "Agree")["checked"], true);
    live.using("fill", "pick", json!({"text": "END"})).assert_tool_error(&long);
    live.using("fill", "pick", json!({"text": control(&page, "pick")["options"][1]})).assert_ok();
    assert_eq!(live.page.eval("[log, pick.value]"), json!([["slot", "typed", "outside"], "long"]));

    live.page.eval("ask.showModal()");
    live.using("click", "Save", json!({})).assert_tool_error("behind a dialog");
    live.using("click", "Close", json!({})).assert_ok();
}

#[test]
fn a_long_page_comes_in_parts_that_add_up() {
    need_browser!();
    let lines = |line: &dyn Fn(usize) -> String| String::from_iter((1..=2000).map(line));
    let long = "😀é\"".repeat(20_000);
    let site = site(&[("/", "", &(lines(&|n| format!("<p>Line <a href=/{n}>{n}</a>")) + "<p>" + &long))]);
    let mut live = Live::at(&site.url("/"));
    let (mut text, mut links, mut cursors) = (String::new(), 0, vec![Value::Null]);
    loop {
        let reply = live.call("read-page", json!({"cursor": cursors.last()}));
        assert!(reply.text().len() <= 48_000, "{}", reply.text().len());
        let mut part = reply.object();
        text += part["text"].as_str().unwrap();
        links += part["outline"].as_array().unwrap().len();
        match part["next_cursor"].take() {
            Value::Null => break,
            cursor => cursors.push(cursor),
        }
    }
    assert!(links == 2000 && text == lines(&|n| format!("Line [{n}]{n}\n")) + &long, "{links} links in {text}");
    assert_eq!(live.call("read-page", json!({"cursor": cursors[1]})).object()["next_cursor"], cursors[2]);
    assert_eq!(live.call("read-page", json!({"max_bytes": 1})).object()["text"], "Line");
    live.call("read-page", json!({"cursor": cursors[1]})).assert_tool_error("read again");
}

#[test]
fn reading_a_page_again_costs_nothing_for_the_controls_that_are_known() {
    need_browser!();
    let site = site(&[("/", "", &"<a href=/next>link</a> ".repeat(100))]);
    let mut live = Live::at(&site.url("/"));
    live.page.eval_beside_script(
        "globalThis.uses = 0;
        globalThis.WeakRef = class extends WeakRef {
            constructor(target) { super(target); uses++; }
            deref() { uses++; return super.deref(); }
        }; 0",
    );
    let uses = [(); 3].map(|()| {
        assert_eq!(live.call("read-page", json!({})).object()["outline"][99]["number"], 100);
        live.page.eval_beside_script("uses")
    });
    assert_eq!(uses, [100, 200, 200]);
}

#[test]
fn a_control_is_used_only_as_it_was_read_and_only_as_a_person_could() {
    need_browser!();
    let html = "<button id=b onclick='log.push(`b`)'>Save</button><a href=#end>End</a><input type=date name=day>
        <input name=fixed readonly><input name=short maxlength=2><input type=file name=upload>
        <div contenteditable aria-label=Editor>old</div>
        <input name=watched oninput='log.push(value)' onchange='log.push(`change`)'>
        <a href=/ download>Keep</a>
        <button onclick='setTimeout(() => location = `/?late`, 100)'>Later</button><script>log = []</script>";
    let site = site(&[("/", "", html)]);
    let mut live = Live::at(&site.url("/"));
    let save = json!({"element": live.number("Save")});
    for (change, why) in [
        ("b.textContent = 'Delete'", "has changed"),
        ("b.textContent = 'Save'; b.disabled = true", "is disabled"),
        ("b.disabled = false; b.hidden = true", "is hidden"),
        ("b.replaceWith(b.cloneNode(true))", "no longer on the page"),
    ] {
        live.page.eval(change);
        live.call("click", save.clone()).assert_tool_error(why);
    }
    for (name, why) in
        [("day", "YYYY-MM-DD"), ("fixed", "read-only"), ("short", "at most 2"), ("upload", "only the user")]
    {
        live.using("fill", name, json!({"text": "soon"})).assert_tool_error(why);
    }
    live.using("fill", "watched", json!({"text": "typed"})).assert_ok();
    live.using("fill", "Editor", json!({"text": "<b>new"})).assert_ok();
    assert_eq!(
        live.page.eval("[log, document.querySelector('div').innerText]"),
        json!([["typed", "change"], "<b>new"])
    );
    let result = live.using("click", "End", json!({})).object();
    assert_eq!((&result["navigation"], &result["url"]), (&json!("same-document"), &json!(site.url("/#end"))));
    assert_eq!(live.using("click", "Keep", json!({})).object()["navigation"], "none");
    assert_eq!(live.using("click", "Later", json!({"navigate": true})).object()["url"], site.url("/?late"));
}

#[test]
fn a_call_that_timed_out_on_a_stuck_page_never_lands() {
    need_browser!();
    let (gate, opened) = std::sync::mpsc::channel::<()>();
    let opened = std::sync::Mutex::new(opened);
    let slow = crate::web::site::Site::answering(move |_| {
        opened.lock().unwrap().recv().ok();
        crate::web::site::response(200, "Access-Control-Allow-Origin: *", "")
    });
    let site = site(&[("/", "", "<input name=field>")]);
    let mut live = Live::at(&site.url("/"));
    let element = live.number("field");
    let block = format!("{{ const it = new XMLHttpRequest; it.open('GET', '{}', false); it.send() }}", slow.url("/"));
    live.page.eval(&format!("setTimeout(() => {block})"));
    wait_until("the page to block", || !slow.seen().is_empty());
    live.call("fill", json!({"element": element, "text": "late", "timeout": 1})).assert_tool_error("nothing was done");
    live.call("execute", json!({"code": "window.late = 1", "timeout": 1})).assert_tool_error("timed out");
    gate.send(()).unwrap();
    assert_eq!(
        live.execute("[document.querySelector('input').value, window.late]").object()["value"],
        json!(["", null])
    );

    // Now it sticks right after it has said that it is ready.
    let send = "WebSocket.prototype.send";
    live.page.eval_beside_script(&format!(
        "const real = {send}; {send} = function (text) {{
            real.call(this, text);
            if (text.includes('ready')) {{ {send} = real; for (const end = Date.now() + 1500; Date.now() < end; ); }}
        }}; 0"
    ));
    live.call("fill", json!({"element": element, "text": "late", "timeout": 1})).assert_tool_error("timed out");
    assert_eq!(live.execute("document.querySelector('input').value").object()["value"], "");
}
