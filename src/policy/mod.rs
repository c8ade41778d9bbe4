//! Who may do what: requests, grants, rules, the decision and its record.

pub mod audit;
mod auto;
mod decide;
pub mod edit;
#[cfg(test)]
mod fuzz;
mod grants;
pub mod history;
mod links;
mod matcher;
mod permit;
mod request;
pub mod review;
mod rule;
mod store;
#[cfg(test)]
mod tests;
pub mod vocabulary;

pub use auto::AutoRule;
pub use decide::{Decider, Mismatch, Verdict, decide, mismatch};
pub use grants::{Grants, Hosts};
pub use matcher::Matcher;
pub use permit::{Permit, Restrictions};
pub use request::{Dimension, Request, Scope};
pub use rule::{Decision, Rule, RuleText};
pub use store::Policy;
pub use vocabulary::Vocabulary;
