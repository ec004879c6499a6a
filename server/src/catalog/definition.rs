//! A tool's definition: as its server gave it, and as a client is shown it.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::backend::Effect;
use crate::protocol::{Json, Object, Revision, mirror};

const HINT_SCHEMA: Json = Json::literal(
    r#"{"type":"object","properties":{"intent":{"type":"string","description":"Keywords for what you need from the result"}}}"#,
);

pub struct Definition {
    /// The server's own name for the tool.
    pub name: Arc<str>,
    /// The `readOnlyHint`. A tool without one may read and may write.
    read_only: Option<bool>,
    pub effect: Effect,
    pub input_schema: Json,
    /// The arguments that modern HTTP repeats in headers, if there are any.
    pub mirrored: Option<Arc<[mirror::Parameter]>>,
    /// Where the input schema is also a resource.
    pub schema_uri: Option<&'static str>,
    /// Differs when the definition does.
    pub fingerprint: u64,
    members: Object,
}

impl Definition {
    /// Where arguments will be repeated in headers, the marks for that must be valid.
    pub fn parse(json: &Json, mirrors_arguments: bool) -> Result<Self, String> {
        let members = json.detached().object().ok_or("a tool isn't an object")?;
        let name =
            members.text("name").filter(|name| !name.is_empty()).ok_or("a tool has no name")?;
        if members
            .object("execution")
            .is_some_and(|execution| execution.text("taskSupport").as_deref() == Some("required"))
        {
            return Err(format!("{name} requires the tasks extension"));
        }
        let mut input_schema = members.get("inputSchema").cloned().unwrap_or(Json::literal("{}"));
        let schema = input_schema
            .object()
            .ok_or_else(|| format!("the inputSchema of {name} isn't an object"))?;
        match schema.get("type") {
            Some(kind) if kind.text().as_deref() == Some("object") => {}
            Some(_) => return Err(format!("the inputSchema of {name} isn't of type object")),
            None => input_schema = schema.with("type", Json::literal(r#""object""#)).into(),
        }
        let mirrored = match mirror::Parameter::all_in(&input_schema) {
            Err(fault) if mirrors_arguments => return Err(format!("in {name}, {fault}")),
            found => found.ok().filter(|found| !found.is_empty()).map(Arc::from),
        };
        let annotations = members.object("annotations").unwrap_or_default();
        let read_only = annotations.flag("readOnlyHint");
        let effect = match (read_only, annotations.flag("idempotentHint")) {
            (Some(true), _) => Effect::Read,
            (_, Some(true)) => Effect::IdempotentWrite,
            _ => Effect::Write,
        };
        Ok(Self {
            name: name.into(),
            read_only,
            effect,
            input_schema,
            mirrored,
            schema_uri: None,
            fingerprint: xxh3_64(json.as_str().as_bytes()),
            members,
        })
    }

    pub fn with_schema_uri(self, schema_uri: Option<&'static str>) -> Self {
        Self { schema_uri, ..self }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only == Some(true)
    }

    /// Returns the entry for `tools/list`.
    pub fn listing(&self, name: &str, may_be_trimmed: bool, revision: Revision) -> Json {
        let mut listing = self
            .members
            .clone()
            .with("name", Json::string(name))
            .with("inputSchema", self.input_schema.clone());
        // Clients reject a result that doesn't match the schema, and legacy ones any list with a
        // schema that isn't of an object.
        let is_of_object = || {
            self.members
                .object("outputSchema")
                .is_some_and(|schema| schema.text("type").as_deref() == Some("object"))
        };
        if may_be_trimmed || !(revision.is_modern() || is_of_object()) {
            listing.remove("outputSchema");
        }
        if may_be_trimmed && self.read_only != Some(false) {
            let mut schema = self.input_schema.object().unwrap_or_default();
            schema.set_within("properties", "_scp", HINT_SCHEMA);
            listing.set("inputSchema", schema);
        }
        listing.into()
    }
}
