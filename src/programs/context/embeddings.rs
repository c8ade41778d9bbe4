//! Gets vectors from an OpenAI-style endpoint, and compares them.
//!
//! Invariant: an answer is used only if it has one sound vector for each text. No error repeats the URL or the key.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::config::Settings;
use crate::error::{Context, Error, Result};
use crate::net::model_api::Api;
use crate::sys::cancel::Cancel;

const MOST_DIMENSIONS: usize = 16_384;

/// A direction, with one signed byte for each dimension: a quarter of the size, at no loss that a ranking shows.
pub type Vector = Vec<u8>;

/// Why there are no vectors.
pub struct Failure {
    pub cause: Error,
    /// The endpoint works, but not for these texts.
    pub is_refusal: bool,
}

pub struct Endpoint {
    pub model: String,
    api: Api,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Endpoint {
    /// The endpoint that the settings name, if they do.
    pub fn configured(settings: &Settings) -> Result<Option<Self>> {
        let (url, model) = match (settings.get("embeddings_url"), settings.get("embeddings_model")) {
            (Some(url), Some(model)) => (url, model.value.clone()),
            (None, None) => return Ok(None),
            (Some(alone), None) | (None, Some(alone)) => {
                return Err(alone.invalid("set both embeddings_url and embeddings_model, or neither"));
            }
        };
        let mut api = Api::new(&url.value, "/embeddings").map_err(|why| url.invalid(why))?;
        if let Some(key) = settings.get("embeddings_key") {
            api = api.with_key(&key.value).map_err(|why| key.invalid(why))?;
        }
        Ok(Some(Self { model, api }))
    }

    /// One vector for each of `texts`.
    pub fn embed(&self, texts: &[&str], limit: Duration, cancel: &Cancel) -> Result<Vec<Vector>, Failure> {
        let fail = |why: &str, is_refusal| {
            let cause = error!("the embeddings endpoint {} failed: {}", self.api.origin(), self.api.quote(why));
            Failure { cause, is_refusal }
        };
        let request = json!({"model": self.model, "input": texts}).to_string();
        let answer = self.api.post(&request, Some(limit), cancel).map_err(|cause| fail(&cause.to_string(), false))?;
        let body = String::from_utf8_lossy(&answer.body);
        match answer.status {
            200 => vectors(&body, texts.len()).map_err(|cause| fail(cause.message(), false)),
            status => Err(fail(&format!("status {status}: {body}"), matches!(status, 400 | 413 | 422 | 500))),
        }
    }
}

fn vectors(body: &str, count: usize) -> Result<Vec<Vector>> {
    let Answer { mut data } = serde_json::from_str(body).context(|| "its answer is not in OpenAI's form")?;
    data.sort_by_key(|item| item.index);
    let length = data.first().map_or(0, |item| item.embedding.len());
    let is_sound = |item: &Embedding| item.embedding.len() == length && item.embedding.iter().all(|x| x.is_finite());
    if data.len() != count || !(1..=MOST_DIMENSIONS).contains(&length) || !data.iter().all(is_sound) {
        bail!("it did not send {count} vectors of one length");
    }
    Ok(data.iter().map(|item| shrink(&item.embedding)).collect())
}

fn shrink(numbers: &[f32]) -> Vector {
    let largest = numbers.iter().fold(f32::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    numbers.iter().map(|x| (x / largest * 127.0).round() as i8 as u8).collect()
}

/// Greater as `vector` points more like `query`: their cosine, times a factor that depends on `query` alone.
pub fn likeness(query: &[u8], vector: &[u8]) -> f64 {
    let dot = |a: &[u8], b: &[u8]| a.iter().zip(b).map(|(&a, &b)| i32::from(a as i8) * i32::from(b as i8)).sum::<i32>();
    f64::from(dot(query, vector)) / f64::from(dot(vector, vector).max(1)).sqrt()
}
