//! The file tools.

pub fn add(_tools: &mut crate::server::Tools<super::Fs>) {}
