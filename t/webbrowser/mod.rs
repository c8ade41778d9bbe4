//! mcp-webbrowser: its protocol and rules against a scripted tab, and its userscript in Chromium.

mod browsing;
mod manager;
mod opting_in;
mod permissions;
mod rig;
mod scripting;
mod wire;
