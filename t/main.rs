//! The integration tests: one binary, with one module for each topic.
//!
//! Invariant: a test sees only argv, files and the wire. Each topic has a `t/NN-topic.t` for `prove`.

#[macro_use]
pub mod support;

mod admin;
mod agent;
mod ask;
mod broker;
mod changes;
mod clients;
mod commands;
mod console;
mod context;
mod endurance;
mod files;
mod hosts;
mod http;
mod imap;
mod install;
mod jobs;
mod manual;
mod oauth;
mod protocol;
mod remote;
mod rules;
mod sandbox;
mod settings;
mod setup;
mod vim;
mod web;
mod webbrowser;
