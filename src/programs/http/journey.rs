//! Takes a call from its first request, through any redirects, to the response that it returns.
//!
//! Invariant: no request is sent twice. A call that must be made again for a person's answer goes on where it stopped.

use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::{Map, json};
use sha2::{Digest, Sha256};
use ureq::Body;
use ureq::http::{self, HeaderMap, Method, header};

use super::cookies::Jar;
use super::credentials::Mask;
use super::download::{Download, Downloaded, Stop};
use super::filter::Filter;
use super::hop::{Circumstances, Hop};
use super::media::Media;
use super::pages::Response;
use super::request::Request;
use super::target::Target;
use super::{Http, unix_time};
use crate::error::{Context, Error, Result};
use crate::server::Call;
use crate::sys::cancel::Cancel;
use crate::sys::threads;
use crate::text::budget::Budget;
use crate::text::{escape, hex};

const MAX_REDIRECTS: usize = 10;

/// How long a call that passes `max_bytes` and no `timeout` reads on once it has that many.
const READ_AHEAD: Duration = Duration::from_secs(2);

/// How far a call has come.
#[derive(Clone)]
pub struct Progress {
    /// The request to send next.
    pub hop: Hop,
    pub jar: Option<Jar>,
    pub redirects: usize,
}

pub struct Journey<'a> {
    pub http: &'a Http,
    pub call: &'a Call<'a>,
    pub arguments: &'a Request,
    pub filter: &'a Filter,
    pub budget: Budget,
}

impl Journey<'_> {
    pub fn make(&self, start: Progress) -> Result<Response> {
        let suspended = &self.http.suspended;
        let resumed = if suspended.is_empty() { None } else { suspended.take(&self.identity()?) };
        let (mut progress, mut time_left) = (resumed.unwrap_or(start), self.arguments.time_limit(self.call));
        let mut redirect: Option<Response> = None;
        loop {
            let (mut response, next) = match self.step(&mut progress, &mut time_left) {
                Ok(outcome) => outcome,
                Err(why) => return self.stopped(why, progress, redirect),
            };
            match next {
                Some(_) if progress.redirects == MAX_REDIRECTS => {
                    response.body.notes.push(format!("No more than {MAX_REDIRECTS} redirects are followed."));
                    return Ok(response);
                }
                Some(target) => progress.hop = progress.hop.redirected(response.status, target),
                None => return Ok(response),
            }
            progress.redirects += 1;
            redirect = Some(response);
        }
    }

    /// Ends a call whose next request was not allowed or failed. After a redirect, the caller must learn of that too.
    fn stopped(&self, why: Error, progress: Progress, redirect: Option<Response>) -> Result<Response> {
        let Some(cause) = progress.hop.cause.clone() else {
            self.suspend_if_repeated(progress)?;
            return Err(why);
        };
        let next = escape::shortened(progress.hop.target.as_str(), 400);
        if self.suspend_if_repeated(progress)? {
            bail!("{why}\n{cause}, leading to {next}. The identical call will go on from there.");
        }
        let jar = redirect.and_then(|mut response| response.fields.shift_remove("cookie_jar"));
        let jar = jar.map_or(String::new(), |jar| format!(" The cookie_jar is now {jar}"));
        Err(error!("{why}\nBefore that, {cause}, leading to {next}.{jar}").in_doubt(why.is_in_doubt()))
    }

    fn suspend_if_repeated(&self, progress: Progress) -> Result<bool> {
        let is_repeated = self.call.awaits_repetition();
        if is_repeated {
            let bytes = self.call.params.arguments.map_or(0, |arguments| arguments.get().len());
            self.http.suspended.put(self.identity()?, progress, bytes);
        }
        Ok(is_repeated)
    }

    /// Equal for identical calls by one user.
    fn identity(&self) -> Result<String> {
        let mut call = json!([self.call.caller.user, self.call.decoded_arguments()?]);
        call.sort_all_objects();
        Ok(hex(&Sha256::digest(call.to_string())))
    }

    /// Sends the next request. Returns its response, and where to go on to.
    fn step(&self, progress: &mut Progress, time_left: &mut Duration) -> Result<(Response, Option<Target>)> {
        let Progress { hop, jar, .. } = progress;
        let target = hop.target.clone();
        // TRACE asks the server to repeat the request.
        let configured =
            if hop.method == Method::TRACE { HeaderMap::new() } else { self.http.credentials.for_target(&target) };
        let about =
            Circumstances { reason: self.arguments.reason.as_deref(), jar: jar.as_ref(), configured: &configured };
        let approved = hop.approve(self.call, &about, time_left)?;

        let (deadline, mask, hang_up) = (Instant::now() + *time_left, Mask::of(&configured), Cancel::default());
        let linked = hang_up.clone();
        let _hook = self.call.cancel().on_cancel(move || linked.cancel());
        let (head, body) = self.http.connections.to(&target, approved.addresses)?.lend(&hang_up, |agent| {
            let (mut head, body) = approved.send(agent, &about, *time_left)?.into_parts();
            mask.headers(&mut head.headers);
            let body = self.download(&head, body, &mask, deadline, &hang_up);
            let body =
                body.context(|| format!("the server answered {}, but its body was not filtered", head.status))?;
            Ok::<_, Error>((head, body))
        })?;
        *time_left = deadline.saturating_duration_since(Instant::now());
        self.call.note(format!("{} answered {}", target.origin(), head.status.as_u16()));

        let fields = Map::from_iter([("url".into(), target.as_str().into())]);
        let mut response = Response { status: head.status, fields, headers: head.headers, body, view: None };
        let next = self.read_location(&target, &mut response);
        if let Some(jar) = jar {
            jar.store(&target, &response.headers, unix_time(), self.call.budget(None).encoded / 3);
            response.fields.insert("cookie_jar".into(), jar.to_json());
            response.body.notes.extend(jar.has_overflowed.then(|| "The jar is full, and cookies were dropped.".into()));
        }
        Ok((response, next))
    }

    fn download(
        &self,
        head: &http::response::Parts,
        body: Body,
        mask: &Mask,
        deadline: Instant,
        hang_up: &Cancel,
    ) -> Result<Downloaded> {
        let is_passed_by = self.follows(head.status) && head.headers.contains_key(header::LOCATION);
        let is_brief = is_passed_by || (self.arguments.max_bytes.is_some() && self.arguments.timeout.is_none());
        let timer = RefCell::new(None);
        let page_is_full = || *timer.borrow_mut() = is_brief.then(|| cancel_after(READ_AHEAD, hang_up.clone()));
        if is_passed_by {
            page_is_full();
        }
        let media = Media::of(&head.headers);
        let plan = Download {
            media: &media,
            format: self.arguments.format,
            filter: self.filter,
            max_kept_bytes: self.http.max_kept_bytes.max(self.budget.raw),
            max_read_bytes: self.http.max_download_bytes,
            deadline,
            first_page: (self.budget.raw, &page_is_full),
        };
        let mut downloaded = plan.run(media.decompress(body.into_reader()).map(|body| mask.reader(body)))?;
        if hang_up.is_cancelled() && !matches!(downloaded.stop, Some(Stop::Full)) {
            downloaded.stop = Some(Stop::Broken(error!("it was slow; with a timeout, more of it is waited for")));
        }
        Ok(downloaded)
    }

    fn follows(&self, status: http::StatusCode) -> bool {
        self.arguments.follow_redirects && matches!(status.as_u16(), 301..=303 | 307 | 308)
    }

    /// Adds `location` to a redirect's result, and returns it if it is to be followed.
    fn read_location(&self, from: &Target, response: &mut Response) -> Option<Target> {
        let location = response.headers.get(header::LOCATION).filter(|_| response.status.is_redirection())?;
        let joined = from.join(&String::from_utf8_lossy(location.as_bytes()));
        let unusable = |why: &Error| response.body.notes.push(format!("The redirect cannot be followed: {why}."));
        let target = joined.inspect_err(unusable).ok()?;
        response.fields.insert("location".into(), target.as_str().into());
        self.follows(response.status).then_some(target)
    }
}

/// Dropping the returned handle stops the timer.
fn cancel_after(wait: Duration, cancel: Cancel) -> mpsc::Sender<()> {
    let (handle, dropped) = mpsc::channel();
    let timer = move || (dropped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout)).then(|| cancel.cancel());
    threads::spawn("read-ahead", timer).ok();
    handle
}
