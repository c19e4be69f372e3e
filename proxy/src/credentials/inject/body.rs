//! Placeholders in a body or a WebSocket message, where the endpoint has opted in.

use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use reeve_policies::json::{Json, JsonBuf};

use super::head::rewrite_values;
use super::{Found, Injection, Site, substitute};
use crate::credentials::placeholder::Escapes;
use crate::http::headers::media_type;
use crate::pipeline::Denial;

/// A longer body is sent as it is.
pub(crate) const MAX_REWRITTEN_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Form,
    Text,
}

fn format(headers: &HeaderMap) -> Option<Format> {
    match &*media_type(headers) {
        _ if headers.contains_key(CONTENT_ENCODING) => None,
        "application/x-www-form-urlencoded" => Some(Format::Form),
        json if json == "application/json" || json.ends_with("+json") => Some(Format::Json),
        other => other.starts_with("text/").then_some(Format::Text),
    }
}

pub(crate) fn is_rewritable(headers: &HeaderMap) -> bool {
    format(headers).is_some()
}

impl Site<'_> {
    /// A placeholder that is not for this endpoint stays: a body may well be a conversation about one.
    pub(crate) fn plan_body(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        plan: &mut Injection,
    ) -> Result<(), Denial> {
        if !self.endpoint.settings.request_body_credential_rewrite || body.len() > MAX_REWRITTEN_BYTES {
            return Ok(());
        }
        let (Some(format), Ok(text)) = (format(headers), str::from_utf8(body)) else { return Ok(()) };
        let mut fill = |text: &str| self.fill_text(text, format, false, &mut plan.used);
        let filled =
            if format == Format::Form { rewrite_values(text, |_, value| fill(value))? } else { fill(text)? };
        plan.body = filled.map(|text| text.as_str().into());
        Ok(())
    }

    pub(crate) fn plan_message(&self, text: &str) -> Result<Injection, Denial> {
        let mut plan = Injection::default();
        if self.endpoint.settings.websocket_credential_rewrite {
            let format = if Json::parse(text.as_bytes()).is_ok() { Format::Json } else { Format::Text };
            plan.body = self.fill_text(text, format, true, &mut plan.used)?.map(|text| text.as_str().into());
        }
        Ok(plan)
    }

    fn fill_text(
        &self,
        text: &str,
        format: Format,
        refuses_others: bool,
        used: &mut Vec<String>,
    ) -> Result<Option<String>, Denial> {
        substitute(text, |text, placeholder| {
            let Found { provider, key, range } = match self.find(text, placeholder) {
                Err(_) if !refuses_others => return Ok(None),
                found => found?,
            };
            // Whatever the type says, a server may read the text as JSON, or plain text as a form.
            let mut range = placeholder.clear_of(Escapes::Json, text, range);
            if format == Format::Text {
                range = range.and_then(|range| placeholder.clear_of(Escapes::Percent, text, range));
            }
            let Some(range) = range else { return Ok(None) };
            if format != Format::Json {
                return Ok(Some((range, self.release(provider, key, used)?)));
            }
            let quoted = JsonBuf::string(&self.release(provider, key, used)?);
            Ok(Some((range, quoted.text()[1..quoted.text().len() - 1].to_owned().into())))
        })
    }
}
