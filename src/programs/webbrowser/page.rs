//! The tools that need no JavaScript: list the tabs, read a page, and use its controls by number.
//!
//! Invariant: a prompt names a control as the caller read it, and the tab uses it only if it is still the same.

use serde::Deserialize;
use serde_json::{Value, json};

use super::calls::{Aim, Timeout, tab_tool};
use super::results::MAX_VALUE_BYTES;
use super::scripting::check_size;
use super::tabs::{Control, Place};
use super::{Browser, USERSCRIPT_NAME, permission};
use crate::error::{Context, Result};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, Text, tool};
use crate::text::escape;

/// For the names in a result of `read-page`, and the cursor.
const FRAME_BYTES: usize = 400;

/// A result holds at least one piece of the page, and the entry of a list with many options can be this large.
const MAX_PIECE_BYTES: usize = 32 << 10;

tool! {
    /// List the tabs that the user has allowed, each with its target, title, url and revision.
    "tabs" (Hints::READS) => pub struct ListTabs {}
}

impl Run<Browser> for ListTabs {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let _permit = call.authorize(permission::for_listing())?;
        Ok(Output::object(&json!({"tabs": browser.tabs.list()})))
    }
}

fn check_userscript(aim: &Aim) -> Result<()> {
    if !aim.tab.state.has_controls() {
        bail!(
            "this tool requires protocol 1.3; use execute, or ask the user to install /{USERSCRIPT_NAME} from this \
             server's address"
        );
    }
    Ok(())
}

tab_tool! {
    /// Return the text that a page shows, with [N] before each link and control, and an outline that describes them.
    /// If there is a next_cursor, pass it as cursor for more.
    "read-page" (Hints::READS.open_world()) => struct ReadPage {
        /// The next_cursor of the part before.
        cursor: Option<String>,
        /// The most bytes of text and outline in this result.
        max_bytes: Option<Between<1, MAX_VALUE_BYTES>>,
    }
}

impl Run<Browser> for ReadPage {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let aim = self.aim(browser, call)?;
        check_userscript(&aim)?;
        let request = permission::for_page(&aim, "read", "Read the page".into());
        let allowed = aim.authorize(request)?;
        let tab = allowed.tab();
        let head = || {
            let Place { url, title } = tab.state.place();
            json!({"url": url, "title": title, "revision": allowed.revision(), "instance_id": tab.instance})
        };
        let budget = call.budget(self.max_bytes.map(|bytes| bytes.0)).reserve(FRAME_BYTES + head().to_string().len());
        let max_bytes = budget.raw.min(budget.encoded).min(MAX_VALUE_BYTES as usize);
        let first_number = browser.tabs.unused_number(tab);
        let parameters = json!({"cursor": self.cursor, "max_bytes": max_bytes, "first_number": first_number});
        let (mut page, _) = allowed.query("read_page", parameters)?;
        let faulty = || "the tab's userscript is faulty";
        let controls = Vec::<Control>::deserialize(&page["outline"]).context(faulty)?;
        let mut result = head();
        for name in ["text", "outline", "next_cursor"] {
            if let Some(part) = page.get_mut(name) {
                result[name] = part.take();
            }
        }
        let result = result.to_string();
        if result.len() > max_bytes + MAX_PIECE_BYTES {
            bail!("{}: it sent more than was asked for", faulty());
        }
        browser.tabs.remember(tab, controls);
        Ok(Output::Object(result))
    }
}

/// The control with this number, and its description for a prompt.
fn control(browser: &Browser, aim: &Aim, number: u64) -> Result<(Value, String)> {
    check_userscript(aim)?;
    let control = browser.tabs.control(&aim.tab, number)?;
    let link = control.href.as_ref().map(|href| format!(" to {href}")).unwrap_or_default();
    let words = escape::line(&format!("{} {}{link}", control.role, json!(control.name)));
    Ok((json!(control), words))
}

tab_tool! {
    /// Click a link, button, checkbox or other control from read-page. If that starts a navigation, wait for it.
    "click" (Hints::CHANGES.open_world()) => struct Click {
        /// Its number in the outline.
        element: Between<1>,
        /// Wait for a navigation even if none starts at once.
        navigate: bool = false,
        /// Seconds to wait. Default 15.
        timeout: Timeout,
    }
}

impl Run<Browser> for Click {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let aim = self.aim(browser, call)?;
        let (element, words) = control(browser, &aim, self.element.0)?;
        let request = permission::for_page(&aim, "interact", format!("Click the {words}"));
        let parameters = json!({"element": element, "navigate": self.navigate});
        Ok(Output::object(&aim.authorize(request)?.follow("click", parameters, self.timeout, self.navigate)?))
    }
}

tab_tool! {
    /// Replace the text of a field from read-page, or choose in a select. If that starts a navigation, wait for it.
    "fill" (Hints::CHANGES.open_world()) => struct Fill {
        /// Its number in the outline.
        element: Between<1>,
        /// The new text, or an option's label. For several options, one on each line.
        text: Text,
        /// Then press Enter, which submits the field's form.
        submit: bool = false,
        /// Wait for a navigation even if none starts at once.
        navigate: bool = false,
        /// Seconds to wait. Default 15.
        timeout: Timeout,
    }
}

impl Run<Browser> for Fill {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let Text(text) = &self.text;
        check_size("the text", text)?;
        let aim = self.aim(browser, call)?;
        let (element, words) = control(browser, &aim, self.element.0)?;
        let then = if self.submit { ", and submit its form" } else { "" };
        let mut request = permission::for_page(&aim, "interact", format!("Fill in the field {words}{then}"));
        request.facts.push(("Text".into(), escape::shortened(text, 200)));
        request.details.insert(0, ("View text".into(), text.clone()));
        let parameters = json!({"element": element, "text": text, "submit": self.submit, "navigate": self.navigate});
        Ok(Output::object(&aim.authorize(request)?.follow("fill", parameters, self.timeout, self.navigate)?))
    }
}
