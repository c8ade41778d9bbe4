//! mcp-webbrowser and its userscript.

use crate::support::chromium::Chromium;

#[test]
fn the_driver_types_and_clicks() {
    need_level_1!();
    need_programs!("chromium");
    let chromium = Chromium::start();
    let page = chromium.open("data:text/html,<input><button onclick='this.innerText=prompt(1)'>go</button>");
    page.click("input");
    page.type_text("Hi, you!");
    page.press("Backspace");
    assert_eq!(page.eval("document.querySelector('input').value"), "Hi, you");
    page.answer_dialogs(Some("answered"));
    page.press("Tab");
    page.press("Enter");
    page.wait_for_text("answered");
    page.dark_mode(true);
    page.viewport(300, 200);
    assert_eq!(page.eval("matchMedia('(prefers-color-scheme: dark) and (width: 300px)').matches"), true);
    assert!(page.screenshot().starts_with(b"\x89PNG"));
    page.reload();
    assert_eq!(page.errors(), [""; 0]);
}
