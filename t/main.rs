//! The integration tests: one binary, with one module for each topic.
//!
//! Invariant: a test sees only argv, files and the wire. Each topic has a `t/NN-topic.t` for `prove`.

#[macro_use]
pub mod support;

mod admin;
mod ask;
mod broker;
mod clients;
mod commands;
mod files;
mod http;
mod imap;
mod install;
mod oauth;
mod protocol;
mod rules;
mod sandbox;
mod settings;
mod web;
