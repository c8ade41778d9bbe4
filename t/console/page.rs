//! The page in Chromium, with a real mouse and keyboard, beside live servers.

use super::rig::{Console, parts, write_trail};
use super::{asking_fs, link_on, saved_rules, start};
use crate::ask::rig::Pane;
use crate::support::chromium::{Chromium, Page};
use crate::support::*;

const MARKUP: &str = r#"<img src=x onerror="window.ran=1"><b>"#;

/// Runs `test` on the page of a new console, signed in. The page must raise no error of its own.
fn on_page(test: impl FnOnce(&Home, &Page, &mut Console, &Chromium)) {
    need_level_1!();
    need_programs!("chromium");
    let (home, mut console) = start();
    let chromium = Chromium::start();
    let page = chromium.open(&console.link());
    page.viewport(1100, 900);
    page.wait_for_text("Nothing is waiting");
    test(&home, &page, &mut console, &chromium);
    let is_refusal = |error: &String| error.contains("status of 4") && !error.contains("404");
    assert_eq!(Vec::from_iter(page.errors().into_iter().filter(|error| !is_refusal(error))), [""; 0]);
    assert_eq!(page.eval("[window.ran, document.querySelector('main b, img[onerror]')]"), json!([null, null]));
}

fn wait_for_card(page: &Page) {
    page.wait("document.querySelector('.request:not(.settling)')");
}

fn decide(page: &Page, button: &str) {
    page.click(&format!(".request:not(.settling) [data-button={button}]"));
}

fn count(page: &Page, selector: &str, expected: usize) {
    page.wait(&format!("document.querySelectorAll({}).length === {expected}", json!(selector)));
}

fn style(page: &Page, selector: &str, property: &str) -> Value {
    page.wait(&format!("getComputedStyle(document.querySelector({})).{property}", json!(selector)))
}

#[test]
fn the_manuals_way_in_works_and_the_page_notices_the_end() {
    need_level_1!();
    need_programs!("chromium", "tmux");
    let (home, chromium) = (Home::create(), Chromium::start());
    let mut pane = Pane::run(&home, Example::at("console.md").trim_end());
    let page = chromium.open(&link_on(&mut pane));
    pane.reply("Type the code", &page.text(".needs-code #locked-reason"));
    page.wait_for_text("Nothing is waiting");
    pane.press("C-c");
    page.wait_for_text("Is anyevent-mcp console still running?");
}

#[test]
fn a_request_appears_with_its_diff_and_allow_and_deny_reach_the_call() {
    on_page(|home, page, _, _| {
        assert_lacks(page.eval("location.href").as_str().unwrap(), "login");
        let (mut fs, path) = (asking_fs(home), format!("{MARKUP}.txt"));
        home.write(format!("project/{path}"), "-- one\ntwo\n");
        let write = |text: &str| json!({"path": path, "text": text, "reason": format!("{MARKUP}\u{202E}")});
        let call = fs.begin_call("file-write", write(&format!("{MARKUP}\ntwo\n")));
        assert_eq!(page.text(".request .added"), format!("+{MARKUP}"));
        assert_eq!(page.text(".request .removed"), "--- one");
        assert_ne!(style(page, ".added", "backgroundColor"), style(page, ".removed", "backgroundColor"));
        assert_contains(&page.text("[data-fact=Paths]"), &path);
        assert_contains(&page.text("[data-fact=Reason]"), &format!(r"{MARKUP}\u{{202E}}"));
        assert_eq!(page.eval("document.title"), "(1) MCP console");
        decide(page, "allow-once");
        fs.reply(call).assert_ok();
        count(page, ".request", 0);

        let call = fs.begin_call("file-write", write(&"worse\n".repeat(1000)));
        assert_eq!(page.text(".request ins"), "+1000");
        page.eval("document.querySelector('.diff').scrollTop = 1");
        count(page, ".added", 1000);
        page.click(".request textarea");
        page.type_text("any day but today");
        decide(page, "deny-once");
        fs.reply(call).assert_tool_error("any day but today");
        assert_eq!(home.read(format!("project/{path}")), format!("{MARKUP}\ntwo\n"));

        page.click("[href='#audit']");
        page.click(".record summary");
        assert_contains(&page.text(".record[open] .facts"), &path);
    });
}

#[test]
fn a_staged_change_is_applied_and_undone() {
    need_overlays!();
    on_page(|home, page, _, _| {
        let script = format!("echo '{MARKUP}' >a.txt; echo new >b.txt");
        home.fs().call("exec", json!({"argv": ["sh", "-c", script], "stage": true})).assert_ok();
        let before = home.snapshot("project");
        page.click("[href='#changes']");
        page.click(".change summary");
        assert_eq!(page.text(".change .added"), format!("+{MARKUP}"));
        assert_eq!(home.read("project/a.txt"), "alpha\n");
        page.click("[data-verb=apply]");
        count(page, "[data-verb=undo]", 1);
        assert_eq!([home.read("project/a.txt"), home.read("project/b.txt")], [format!("{MARKUP}\n"), "new\n".into()]);

        home.write("project/b.txt", "the owner's own work\n");
        page.click("[data-verb=undo]");
        assert_contains(&page.text(".toast.bad"), "b.txt");
        assert_eq!(home.read("project/b.txt"), "the owner's own work\n");
        home.write("project/b.txt", "new\n");
        page.click("[data-verb=undo]");
        page.wait_for_text("undone");
        assert_eq!(home.snapshot("project"), before);
    });
}

#[test]
fn what_is_left_out_is_said_beside_the_buttons_and_arguments_keep_their_order() {
    need_overlays!();
    on_page(|home, page, _, _| {
        let mut fs = asking_fs(home);
        let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": "harmless\n".repeat(20_000)}));
        assert_contains(&page.text(".request .detail > .banner"), "Not everything is shown");
        fs.cancel(call);
        count(page, ".request", 0);

        fs.begin_call("exec", json!({"argv": ["cp", "\u{5D0}", "\u{5D1}"]}));
        let is_in_order = page.wait(
            "[...document.querySelectorAll('dd div')].filter(it => it.textContent.includes('\u{5D0}')).map(it => {
                const left = letter => {
                    const [range, at] = [new Range(), it.textContent.indexOf(letter)];
                    range.setStart(it.firstChild, at);
                    range.setEnd(it.firstChild, at + 1);
                    return range.getBoundingClientRect().left;
                };
                return String(left('\u{5D0}') < left('\u{5D1}'));
            })[0]",
        );
        assert_eq!(is_in_order, "true");

        let script = "seq -f %01000g 600 >a.txt; echo last >z.txt";
        home.fs().call("exec", json!({"argv": ["sh", "-c", script], "stage": true})).assert_ok();
        page.click("[href='#changes']");
        page.click(".change summary");
        page.click("[data-verb=apply]");
        page.wait_for_text("Apply what you have not seen?");
        page.click("#confirm-no");
        page.click(".rest button");
        page.wait_for_text("+last");
        assert_eq!(home.read("project/a.txt"), "alpha\n");
        page.click("[data-verb=apply]");
        count(page, "[data-verb=undo]", 1);
        let second_click = "(undo => [undo.dispatchEvent(new MouseEvent('click', {detail: 2})), undo.ariaBusy][1])";
        assert_eq!(page.eval(&format!("{second_click}(document.querySelector('[data-verb=undo]'))")), Value::Null);
        assert_eq!(home.read("project/z.txt"), "last\n");
    });
}

#[test]
fn the_keyboard_alone_saves_a_rule_and_deletes_it() {
    on_page(|home, page, _, _| {
        let mut fs = asking_fs(home);
        let call = fs.begin_call("file-read", json!({"path": "a.txt"}));
        wait_for_card(page);
        // No card is selected yet, so this answers nothing.
        page.press("n");
        page.press("j");
        page.press("a");
        page.wait_for_text("Allow future requests like this one");
        wait_for_card(page);
        page.press("s");
        fs.reply(call).assert_ok();
        assert_contains(&saved_rules(home), "decision=allow");

        page.press("4");
        assert_contains(&page.text(".profile tbody"), "workdir-read");
        // Delete; then, in the dialog, from Cancel to Delete.
        for key in ["Tab", "Enter", "Tab", "Enter"] {
            page.press(key);
        }
        page.wait_for_text("Deleted rule 1");
        assert_lacks(&saved_rules(home), "decision");
    });
}

#[test]
fn a_request_that_moves_under_the_pointer_ignores_the_click() {
    on_page(|home, page, _, _| {
        let mut fs = asking_fs(home);
        let harmless = fs.begin_call("file-read", json!({"path": "a.txt"}));
        wait_for_card(page);
        let harmful = fs.begin_call("file-write", json!({"path": "a.txt", "text": ""}));
        count(page, ".request:not(.settling)", 2);
        // Clicks in the very moment of the move, which a test's mouse could not be sure to do.
        page.eval(
            "new MutationObserver(() => {
                document.querySelector('[data-button=allow-once]')?.click();
                window.clicked = true;
            }).observe(document.getElementById('request-list'), {childList: true})",
        );
        fs.cancel(harmless);
        page.wait("window.clicked");
        decide(page, "deny-once");
        fs.reply(harmful).assert_tool_error("Permission denied");
    });
}

#[test]
fn a_form_with_every_kind_of_field_is_checked_and_answered() {
    on_page(|home, page, _, _| {
        let properties = json!({
            "name": {"type": "string", "title": MARKUP, "description": MARKUP},
            "port": {"type": "integer", "maximum": 65535},
            "sure": {"type": "boolean"},
            "size": {"type": "string", "enum": ["s", MARKUP]},
            "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "default": ["b"]},
            "__proto__": {"type": "string", "enum": ["x"]},
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["port"]});
        let mut server = home.spawn("mcp-ask-user", &["--stdio", "--ask", "queue"]);
        let call = server.begin_call("ask-form", json!({"message": MARKUP, "requestedSchema": schema}));
        assert_eq!(page.text(".message"), MARKUP);
        wait_for_card(page);
        page.click(".boolean label:nth-child(2)");
        page.click(".one label:nth-child(2)");
        page.click(".many label");
        page.click(".request textarea");
        page.type_text("Ann");
        page.press("Tab");
        page.type_text("80800\n");
        page.wait_for_text("must be a whole number");
        wait_for_card(page);
        page.press("Backspace");
        page.press("Enter");
        let content = json!({"name": "Ann", "port": 8080, "sure": false, "size": MARKUP, "tags": ["a", "b"]});
        assert_eq!(server.reply(call).object(), json!({"action": "accept", "content": content}));
    });
}

#[test]
fn the_trail_is_paged_and_filtered_and_a_url_is_copied() {
    on_page(|home, page, _, chromium| {
        write_trail(home, 3000);
        page.press("2");
        count(page, ".record", 100);
        page.click("#audit-more");
        count(page, ".record", 200);
        page.press("/");
        page.type_text("FILE12.rs");
        page.wait_for_text("Found 1 in all 3,000 records");
        page.reload();
        page.click("[name=text]");
        page.press("Tab");
        page.press("d");
        page.wait_for_text("Found 3 in all 3,000 records");

        chromium.send(
            "Browser.grantPermissions",
            json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
        );
        page.click("[href='#users']");
        // The list pushes the form down as it comes.
        count(page, ".user", 1);
        page.click("[name=user][required]");
        page.type_text("ann\n");
        page.click("[data-user='global:ann'] .copy");
        page.wait_for_text("Copied the URL of ann");
        let printed = home.run("mcp-fs", &["--print-url=ann"]).stdout;
        assert_eq!(page.eval("navigator.clipboard.readText()"), printed.trim());
    });
}

#[test]
fn every_view_fits_a_phone_and_follows_dark_mode() {
    on_page(|home, page, _, _| {
        let long = "long".repeat(50);
        home.rules("fs-other", &format!("[rule]\ndecision=deny\naction=read\npath=/{long}\n"));
        home.fs().call("file-write", json!({"path": long, "text": long})).assert_ok();
        let mut fs = asking_fs(home);
        fs.begin_call("file-write", json!({"path": long, "text": "x", "reason": long}));
        page.viewport(340, 700);
        for (view, content) in ["requests", "audit", "changes", "rules", "users"].into_iter().zip([
            ".request .diff",
            ".record",
            ".change",
            ".profile td",
            ".user",
        ]) {
            page.click(&format!("[href='#{view}']"));
            page.wait(&format!("document.querySelector('{content}').checkVisibility()"));
            let outside =
                "[...document.querySelectorAll('body *')].filter(it => it.getBoundingClientRect().right > 340)";
            assert_eq!(page.eval(&format!("{outside}.map(it => it.outerHTML.slice(0, 80))")), json!([]), "{view}");
        }
        page.dark_mode(false);
        assert_eq!(style(page, "html", "backgroundColor"), "rgb(245, 246, 248)");
        page.dark_mode(true);
        assert_eq!(style(page, "html", "backgroundColor"), "rgb(15, 18, 24)");
    });
}

#[test]
fn many_tabs_share_a_session_and_a_spent_link_says_so() {
    on_page(|home, page, console, chromium| {
        let link = console.link();
        let address = format!("http://127.0.0.1:{}/", parts(&link).0);
        let tabs: Vec<_> = (0..6).map(|_| chromium.open(&address)).collect();
        let mut fs = asking_fs(home);
        fs.begin_call("file-read", json!({"path": "a.txt"}));
        tabs.iter().for_each(|tab| count(tab, ".request", 1));
        let markup = "(() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } })()";
        assert_eq!(tabs[0].eval(markup), "TypeError", "the policy lets no text become markup");

        // The first tab holds the event stream, which does not end.
        tabs[5].send("Page.bringToFront", json!({}));
        tabs[5].click("#sign-out");
        tabs[5].wait_for_text("This browser is not signed in");
        tabs.iter().for_each(Page::close);
        page.send("Page.bringToFront", json!({}));
        page.wait_for_text("This browser is not signed in");
        page.eval(&format!("location = '{link}'"));
        page.wait_for_text("file-read");
        page.eval(&format!("location = '{link}'"));
        page.wait_for_text("This link was already used");
    });
}

#[test]
fn a_tab_that_is_still_loading_misses_no_request() {
    on_page(|home, page, _, chromium| {
        let source = "const real = fetch;
            window.fetch = async (...all) => {
                window.fetch = real;
                const answer = await real(...all);
                return new Promise(resolve => window.release = () => resolve(answer));
            };
            (window.tabs = new BroadcastChannel('queue')).onmessage = () => window.heard = true";
        let late = chromium.open("about:blank");
        late.send("Page.addScriptToEvaluateOnNewDocument", json!({"source": source}));
        late.go(page.eval("location.href").as_str().unwrap());
        late.wait("Boolean(window.release)");
        let mut fs = asking_fs(home);
        fs.begin_call("file-read", json!({"path": "a.txt"}));
        count(page, ".request", 1);
        late.wait("window.heard");
        late.eval("release()");
        count(&late, ".request", 1);
    });
}
