//! Who may do what: requests, grants, rules, the decision and its record.

pub mod audit;
mod auto;
mod decide;
mod grants;
mod permit;
mod request;
mod rule;
mod store;
pub mod vocabulary;

pub use auto::AutoRule;
pub use decide::{Decider, Verdict, decide};
pub use grants::Grants;
pub use permit::{Permit, Restrictions};
pub use request::{Dimension, Request, Scope};
pub use rule::{Decision, Matcher, Rule, RuleText};
pub use store::Policy;
pub use vocabulary::Vocabulary;
