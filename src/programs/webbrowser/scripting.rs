//! The tools that run code in a page: JavaScript, an added element, and the userscript's own operations.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Browser;
use super::calls::{Aim, Timeout, tab_tool};
use super::permission::{self, Code};
use super::results::{MAX_VALUE_BYTES, MaxBytes};
use crate::error::Result;
use crate::protocol::Output;
use crate::server::{Call, Hints, Run};

/// The most that a call may carry to a tab.
const MAX_INPUT_BYTES: usize = 1 << 20;

pub fn check_size(what: &str, text: &str) -> Result<()> {
    if text.len() > MAX_INPUT_BYTES {
        bail!("{what} has {} bytes, and may have {MAX_INPUT_BYTES}; send it in parts", text.len());
    }
    Ok(())
}

tab_tool! {
    /// Run JavaScript in a page's own world, and return {value} as JSON. Promises are awaited. A value that is too
    /// large comes in parts.
    "execute" (Hints::CHANGES.open_world()) => struct Execute {
        /// What follows `async () =>`: an expression, or a { block } with its own return.
        code: String,
        /// Ignore the value, and wait for the navigation that the code starts.
        navigate: bool = false,
        /// Seconds to wait. Default 15. Code that has begun is not stopped.
        timeout: Timeout,
        /// The most bytes of the value in this result. Default 16384.
        max_bytes: MaxBytes,
    }
}

impl Run<Browser> for Execute {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        check_size("the code", &self.code)?;
        let aim = self.aim(browser, call)?;
        let request = permission::for_code(&aim, Code::Script(&self.code));
        let (allowed, parameters) = (aim.authorize(request)?, json!({"code": self.code, "max_bytes": MAX_VALUE_BYTES}));
        if self.navigate {
            return allowed.follow("navigate", parameters, self.timeout, true).map(|result| Output::object(&result));
        }
        Ok(browser.remainders.fit("value", allowed.act("execute", parameters, self.timeout)?, self.max_bytes, call))
    }
}

tab_tool! {
    /// Add an element through the userscript manager, which can add a style or script that the page's content
    /// security policy would refuse. Returns {value: {tag, id}}.
    "add-element" (Hints::CHANGES.open_world()) => struct AddElement {
        /// Such as style.
        tag: String,
        /// A CSS selector. Default: the root element.
        parent: Option<String>,
        /// HTML attributes, by name.
        attributes: Option<BTreeMap<String, String>>,
        /// DOM properties, such as textContent.
        properties: Option<Map<String, Value>>,
    }
}

impl Run<Browser> for AddElement {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let parts = [
            ("tag", json!(self.tag)),
            ("parent", json!(self.parent)),
            ("attributes", json!(self.attributes)),
            ("properties", json!(self.properties)),
        ];
        let element = Value::from_iter(parts.into_iter().filter(|(_, value)| !value.is_null()));
        check_size("the element", &element.to_string())?;
        let aim = self.aim(browser, call)?;
        let request = permission::for_code(&aim, Code::Element(&element));
        let added = aim.authorize(request)?.act("add_element", element, None)?;
        Ok(browser.remainders.fit("value", added, None, call))
    }
}

tab_tool! {
    /// List the extra operations that a tab's userscript offers, each with its input schema.
    "list-tab-operations" (Hints::READS.open_world()) => struct ListOperations {
        /// The most bytes of the list in this result. Default 16384.
        max_bytes: MaxBytes,
    }
}

impl Run<Browser> for ListOperations {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let aim = self.aim(browser, call)?;
        let request = permission::for_page(&aim, "read", "List the tab's operations".into());
        let allowed = aim.authorize(request)?;
        let (list, cut) = match allowed.tab().state.has_operations() {
            true => allowed.query("list_tab_operations", json!({"max_bytes": MAX_VALUE_BYTES}))?,
            false => (json!([]), None),
        };
        if !list.is_array() && cut.is_none() {
            bail!("the tab's list of operations is not an array; its userscript is faulty");
        }
        Ok(browser.remainders.fit("operations", (list, cut), self.max_bytes, call))
    }
}

tab_tool! {
    /// Call an operation from list-tab-operations. Returns {value}.
    "call-tab-operation" (Hints::CHANGES.open_world()) => struct CallOperation {
        /// Its name.
        operation: String,
        /// As its input schema says.
        arguments: Option<Map<String, Value>>,
        /// The most bytes of the value in this result. Default 16384.
        max_bytes: MaxBytes,
    }
}

impl Run<Browser> for CallOperation {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let aim = self.aim(browser, call)?;
        if !aim.tab.state.has_operations() {
            bail!("tab operations require protocol 1.1; ask the user to install the userscript from this server");
        }
        let arguments = Value::Object(self.arguments.unwrap_or_default());
        let parameters = json!({"operation": self.operation, "arguments": arguments, "max_bytes": MAX_VALUE_BYTES});
        check_size("the call", &parameters.to_string())?;
        let request = permission::for_code(&aim, Code::Operation(&self.operation, &arguments));
        let value = aim.authorize(request)?.act("call_tab_operation", parameters, None)?;
        Ok(browser.remainders.fit("value", value, self.max_bytes, call))
    }
}
