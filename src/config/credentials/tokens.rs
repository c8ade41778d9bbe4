//! The tokens that one server accepts, as global.ini has them now.
//!
//! Invariant: an edit of the file counts from the next check on, and a broken file admits nobody.

use std::path::PathBuf;
use std::sync::Arc;

use subtle::ConstantTimeEq;

use super::{Secret, users};
use crate::config::Settings;
use crate::config::store::Watched;
use crate::error::Result;

/// A token and what it stands for.
pub struct Holder {
    /// What is presented.
    pub token: String,
    /// The managed user's name. An explicit token has none.
    pub user: Option<String>,
    /// That user's `SCOPE:NAME`.
    pub principal: Option<String>,
    /// Whether editors, browser tabs and reverse servers may present it.
    pub connects: bool,
}

/// Every accepted token: the explicit ones in their order, or the default user's and then the others by name.
pub struct Roster(Vec<Arc<Holder>>);

impl Roster {
    /// The tokens of the setting `tokens`, or else those of the enabled users.
    pub fn of(settings: &Settings, program: &str, instance: &str) -> Result<Self> {
        if let Some(setting) = settings.get("tokens") {
            return Self::explicit(setting.items()).map_err(|why| setting.invalid(why));
        }
        let secret = Secret::of(settings)?.ok_or_else(|| error!("there is no secret; run `anyevent-mcp init`"))?;
        let connect_user = settings.text("connect_user").unwrap_or(users::DEFAULT);
        let users = users::in_force(settings)?;
        if let Some(setting) =
            settings.get("connect_user").filter(|_| users.iter().all(|user| user.name != connect_user))
        {
            return Err(setting.invalid("there is no such user; add one with `anyevent-mcp create-user`"));
        }
        let holder = |user: users::User| Holder {
            token: secret.token(program, instance, &user),
            principal: Some(user.principal()),
            connects: user.name == connect_user,
            user: Some(user.name),
        };
        Ok(Self(users.into_iter().filter(users::User::is_enabled).map(holder).map(Arc::new).collect()))
    }

    /// Exactly these tokens.
    pub fn explicit<'a>(tokens: impl Iterator<Item = &'a str>) -> Result<Self> {
        let holder = |token: &str| {
            let is_safe = token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.~-".contains(&byte));
            // Clients drop `.` and `..` from a URL's path.
            if !is_safe || matches!(token, "" | "." | "..") {
                bail!("a token is made of letters, digits and _ . ~ -");
            }
            Ok(Arc::new(Holder { token: token.into(), user: None, principal: None, connects: true }))
        };
        match tokens.map(holder).collect::<Result<Vec<_>>>()? {
            holders if holders.is_empty() => bail!("give at least one token"),
            holders => Ok(Self(holders)),
        }
    }

    /// In the order in which their URLs are printed.
    pub fn holders(&self) -> &[Arc<Holder>] {
        &self.0
    }

    /// Whose token this is. The time taken does not tell how much of a guess was right.
    pub fn find(&self, presented: &str) -> Option<Arc<Holder>> {
        self.0.iter().find(|holder| holder.token.as_bytes().ct_eq(presented.as_bytes()).into()).cloned()
    }
}

type ReadRoster = Box<dyn Fn(&str) -> Result<Roster> + Send + Sync>;

/// The source of a server's roster.
pub struct Tokens(Source);

enum Source {
    Fixed(Arc<Roster>),
    File { file: PathBuf, read: ReadRoster, watched: Watched<Result<Arc<Roster>>> },
}

impl Tokens {
    /// A roster that never changes.
    pub fn fixed(roster: Roster) -> Self {
        Self(Source::Fixed(Arc::new(roster)))
    }

    /// Whatever `read` makes of the text of `file`, each time that changes.
    pub fn following(file: PathBuf, read: impl Fn(&str) -> Result<Roster> + Send + Sync + 'static) -> Self {
        Self(Source::File { file, read: Box::new(read), watched: Watched::default() })
    }

    /// The roster as it is now.
    pub fn current(&self) -> Result<Arc<Roster>> {
        match &self.0 {
            Source::Fixed(roster) => Ok(roster.clone()),
            Source::File { file, read, watched } => watched.get(file, |text| read(text).map(Arc::new))?,
        }
    }
}
