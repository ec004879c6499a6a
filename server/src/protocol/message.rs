//! The JSON-RPC envelope: reading it in one pass, and writing it on one line.

use bytes::Bytes;
use bytestring::ByteString;
use scp_filter::json::{self, Members};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Code, Json, Object, RpcError, meta};

const MAX_BATCH: usize = 100;

#[derive(Debug)]
pub enum Message {
    Request(Request),
    Notification { method: String, params: Object },
    Response { id: Json, outcome: Result<Object, RpcError> },
}

#[derive(Clone, Debug)]
pub struct Request {
    pub id: Json,
    pub method: String,
    /// Without `_meta`.
    pub params: Object,
    pub meta: Object,
}

impl Request {
    pub fn names_its_revision(&self) -> bool {
        self.meta.get(meta::PROTOCOL_VERSION).is_some()
    }
}

/// Input that isn't a message, with its id if that could be read.
#[derive(Debug)]
pub struct Malformed {
    pub id: Option<Json>,
    pub error: RpcError,
}

impl Malformed {
    pub fn response(self) -> String {
        encode_response(self.id.as_ref(), &Err(self.error))
    }
}

impl From<RpcError> for Malformed {
    fn from(error: RpcError) -> Self {
        Self { id: None, error }
    }
}

/// What a client sends in one body or frame.
#[derive(Debug)]
pub enum Payload {
    Single(Message),
    Batch(Vec<Result<Message, Malformed>>),
}

impl Payload {
    pub fn parse(bytes: Bytes, max_nesting: usize) -> Result<Self, Malformed> {
        let text = utf8(bytes)?;
        if nests_deeper_than(&text, max_nesting) {
            let reason =
                format!("The request nests deeper than {max_nesting} levels (hub.limits.nesting)");
            return Err(invalid(&text, reason));
        }
        if !text.trim_start().starts_with('[') {
            return Message::read(&text).map(Self::Single);
        }
        let elements: Vec<&RawValue> = serde_json::from_str(&text).map_err(not_json)?;
        if !(1..=MAX_BATCH).contains(&elements.len()) {
            return Err(RpcError::invalid_request(format!(
                "A batch holds 1 to {MAX_BATCH} messages"
            ))
            .into());
        }
        Ok(Self::Batch(
            elements.iter().map(|element| Message::read(&text.slice_ref(element.get()))).collect(),
        ))
    }

    /// Returns the request, if the payload is a single one.
    pub fn request(&self) -> Option<&Request> {
        match self {
            Self::Single(Message::Request(request)) => Some(request),
            _ => None,
        }
    }

    /// Whether it asks for notifications before the response.
    pub fn may_stream(&self) -> bool {
        let streams = |request: &Request| {
            request.meta.get(meta::PROGRESS_TOKEN).is_some()
                || request.meta.get(meta::LOG_LEVEL).is_some()
                || request.method == "subscriptions/listen"
        };
        matches!(self, Self::Batch(_)) || self.request().is_some_and(streams)
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<Members<'a>>,
    #[serde(borrow)]
    result: Option<Members<'a>>,
    #[serde(borrow)]
    error: Option<Members<'a>>,
}

fn even_if_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

impl Message {
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        Self::read(&utf8(bytes)?)
    }

    fn read(text: &ByteString) -> Result<Self, Malformed> {
        let envelope = match serde_json::from_str::<Envelope>(text) {
            Ok(envelope) if text.trim_start().starts_with('{') => envelope,
            misshapen => {
                serde_json::from_str::<&RawValue>(text).map_err(not_json)?;
                let cause =
                    misshapen.err().map_or("expected an object".into(), |error| error.to_string());
                return Err(invalid(
                    text,
                    format!("Not a JSON-RPC message: {}", super::clipped(&cause, 200)),
                ));
            }
        };
        if envelope.jsonrpc.map(RawValue::get) != Some(r#""2.0""#) {
            return Err(invalid(text, r#"The message lacks "jsonrpc": "2.0""#));
        }
        let open = |members| Object::within(text, members);
        let id = envelope.id.map(|id| Json::within(text, id.get()));
        let mut params = envelope.params.map(open).unwrap_or_default();
        match (envelope.method, id, envelope.result, envelope.error) {
            (Some(method), None, ..) => Ok(Self::Notification { method, params }),
            (Some(method), Some(id), ..) if is_id(id.as_str()) => {
                let meta = match params.remove("_meta").filter(|meta| meta.as_str() != "null") {
                    Some(meta) => meta
                        .object()
                        .ok_or_else(|| invalid(text, "params._meta must be an object"))?,
                    None => Object::default(),
                };
                Ok(Self::Request(Request { id, method, params, meta }))
            }
            (Some(_), ..) => Err(invalid(text, "A request's id must be a string or an integer")),
            (None, id, _, Some(error)) => {
                Ok(Self::Response { id: id.unwrap_or(NO_ID), outcome: Err(RpcError(open(error))) })
            }
            (None, Some(id), Some(result), None) => {
                Ok(Self::Response { id, outcome: Ok(open(result)) })
            }
            (None, ..) => {
                Err(invalid(text, "The message has neither a method nor an id with a result"))
            }
        }
    }
}

const NO_ID: Json = Json::literal("null");

fn is_id(json: &str) -> bool {
    json.starts_with('"') || json.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

fn utf8(bytes: Bytes) -> Result<ByteString, Malformed> {
    let text = ByteString::from_utf8(bytes).map_err(not_json)?;
    // Files saved on Windows, and sent with `curl -d @file`, start with a byte order mark.
    Ok(match text.strip_prefix('\u{feff}') {
        Some(rest) => text.slice_ref(rest),
        None => text,
    })
}

fn not_json(cause: impl std::fmt::Display) -> Malformed {
    RpcError::new(Code::Parse, format!("Parse error: {cause}")).into()
}

fn invalid(text: &ByteString, reason: impl Into<String>) -> Malformed {
    let id = json::members(text)
        .unwrap_or_default()
        .into_iter()
        .rfind(|(key, id)| key == "id" && is_id(id));
    Malformed {
        id: id.map(|(_, id)| Json::within(text, id)),
        error: RpcError::invalid_request(reason),
    }
}

/// The hub never recurses into a payload, but a backend's parser may.
pub fn nests_deeper_than(json: &str, limit: usize) -> bool {
    if memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(limit).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    json.bytes().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limit
    })
}

pub fn encode_request(id: u64, method: &'static str, params: &Object) -> String {
    encode(&[r#""id":"#, &id.to_string(), r#","method":""#, method, r#"","params":"#], params)
}

pub fn encode_notification(method: &'static str, params: &Object) -> String {
    encode(&[r#""method":""#, method, r#"","params":"#], params)
}

pub fn encode_response(id: Option<&Json>, outcome: &Result<Object, RpcError>) -> String {
    let (key, body) = match outcome {
        Ok(result) => (r#","result":"#, result),
        Err(error) => (r#","error":"#, &error.0),
    };
    encode(&[r#""id":"#, id.map_or("null", Json::as_str), key], body)
}

fn encode(head: &[&str], body: &Object) -> String {
    let mut line = String::with_capacity(96 + body.written_len());
    line.push_str(r#"{"jsonrpc":"2.0","#);
    line.extend(head.iter().copied());
    body.write(&mut line);
    line.push('}');
    // stdio and SSE end a message at a line break. In JSON, a raw one is only ever whitespace.
    match memchr::memchr2(b'\n', b'\r', line.as_bytes()) {
        Some(_) => line.replace(['\n', '\r'], " "),
        None => line,
    }
}
