//! A call that no client made, so that a server's own work can go through the rules, the prompts and the audit trail.

use std::sync::Arc;

use serde_json::value::to_raw_value;

use super::call::CallState;
use super::tool::Definition;
use super::{Call, Caller, Outlet, Server, Session};
use crate::protocol::{ClientFacts, Id, Params, Request, Revision};
use crate::sys::cancel::Cancel;

struct Nobody;

impl Outlet for Nobody {
    fn send(&self, _: &str) -> bool {
        false
    }
}

impl Server {
    /// Runs `work` as an anonymous call of a client without forms.
    pub fn on_own_behalf<T>(self: &Arc<Self>, cancel: &Cancel, work: impl FnOnce(&Call) -> T) -> T {
        self.without_client(&Caller::default(), &Params::default(), None, cancel, |call| {
            let outcome = work(call);
            call.record_outcome("ok");
            outcome
        })
    }

    pub(super) fn without_client<T>(
        self: &Arc<Self>,
        caller: &Caller,
        params: &Params,
        tool: Option<&Definition>,
        cancel: &Cancel,
        work: impl FnOnce(&mut Call) -> T,
    ) -> T {
        let request =
            Request { id: Id::from(0), method: String::new(), params: to_raw_value(&()).expect("plain data") };
        work(&mut Call {
            server: self,
            session: &Session::new(self.clone(), None),
            caller,
            client: &ClientFacts::unknown(Revision::V2025_11),
            request: &request,
            params,
            outlet: &Nobody,
            cancel,
            tool,
            shared: Default::default(),
            state: CallState::new(self.call_wait),
        })
    }
}
