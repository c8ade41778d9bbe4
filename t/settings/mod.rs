//! global.ini, the common options and the workdirs: each has its effect, and each mistake its message.

mod children;
mod global;
mod logging;
mod reference;
mod workdirs;
