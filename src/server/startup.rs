//! What a server's command line selects: its instance, its directories and its settings.

use std::env;
use std::path::Path;

use super::brokered::PROTOCOL_VARIABLE;
use crate::config::options::{Args, Program};
use crate::config::{Dirs, Layer, Settings, keys};
use crate::error::Result;
use crate::text::escape;

/// The command line and configuration, checked.
pub struct Startup<'a> {
    /// The command line.
    pub args: &'a Args,
    /// The name under which the program was started.
    pub program: String,
    /// Its `--name`.
    pub instance: String,
    /// Such as `fs-code`.
    pub profile: String,
    /// Where configuration and state are.
    pub dirs: Dirs,
    /// The settings in force.
    pub settings: Settings,
    pub(super) own_keys: &'static [&'static [keys::Key]],
}

impl<'a> Startup<'a> {
    /// What `args` select for `program`, whose rule files start with `profile`. [`App::main`](super::App::main) makes one for a server;
    /// a subcommand that needs one calls this.
    pub fn new(program: &Program, profile: &str, args: &'a Args) -> Result<Self> {
        let invoked = env::args_os().next().unwrap_or_default();
        let invoked = Path::new(&invoked).file_name().and_then(|name| name.to_str()).unwrap_or(program.name);
        let name = invoked.strip_suffix(".pl").or(invoked.strip_suffix(".perl")).unwrap_or(invoked);
        let mut startup = Self::without_settings(program, name, profile, args)?;
        let sections = [(Layer::Program, name), (Layer::Instance, &startup.instance)];
        startup.settings = Settings::load(&startup.dirs.global_ini(), &sections, program.settings)?;
        args.override_settings(&mut startup.settings)?;
        Ok(startup)
    }

    pub(super) fn without_settings(program: &Program, name: &str, profile: &str, args: &'a Args) -> Result<Self> {
        let instance = args.value("name").unwrap_or("default");
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !instance.starts_with(is_word) || !instance.chars().all(|c| is_word(c) || "-.@+".contains(c)) {
            bail!("--name takes letters, digits and _, then also - . @ +; not \"{}\"", escape::line(instance));
        }
        Ok(Self {
            args,
            program: name.into(),
            instance: instance.into(),
            profile: format!("{profile}-{instance}"),
            dirs: Dirs::from_env()?,
            settings: Settings::default(),
            own_keys: program.settings,
        })
    }

    /// Tells the owner of a fault that does not keep the server from starting.
    pub fn warn(&self, text: &str) {
        remark!("{}: {text}", self.program);
    }

    /// Whether clients come by HTTP, and not on standard input or through a connection that we open.
    pub fn listens_for_clients(&self) -> bool {
        let under_broker = env::var_os(PROTOCOL_VARIABLE).is_some_and(|it| it == "stdio");
        !(self.args.has("stdio") || self.args.has("connect") || under_broker)
    }
}
