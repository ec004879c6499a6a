//! A tool's definition: as its server gave it, and as a client is shown it.

use std::borrow::Cow;
use std::sync::Arc;

use scp_filter::tokens::rough_count;

use super::signature::{Signature, gist, one_line};
use crate::backend::Effect;
use crate::config::ExposureSection;
use crate::protocol::{Json, Object, Revision, mirror};

const HINT_SCHEMA: Json = Json::literal(
    r#"{"type":"object","properties":{"intent":{"type":"string","description":"What you need from the result"}}}"#,
);

/// What `strip_input_schema` leaves.
const ANY_ARGUMENTS: Json = Json::literal(r#"{"type":"object","properties":{}}"#);

/// Five lines and their footer stay under 400 tokens.
const LINE_TOKENS: usize = 74;
const SIGNATURE_TOKENS: usize = 42;

/// What becomes of a tool's results for one client.
pub struct Terms {
    pub may_change: bool,
    pub takes_intent: bool,
    pub revision: Revision,
}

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
    members: Object,
}

impl Definition {
    /// Where arguments will be repeated in headers, the marks for that must be valid.
    pub fn parse(json: &Json, mirrors_arguments: bool) -> Result<Self, String> {
        let mut members = json.detached().object().ok_or("a tool isn't an object")?;
        // A client rejects the whole list for one member of the wrong type, even a null.
        for (key, opening) in
            [("title", '"'), ("description", '"'), ("annotations", '{'), ("outputSchema", '{')]
        {
            if members.get(key).is_some_and(|value| !value.as_str().starts_with(opening)) {
                members.remove(key);
            }
        }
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
            None => input_schema = schema.clone().with("type", Json::literal(r#""object""#)).into(),
        }
        let is_misshapen = |key, opening| {
            schema.get(key).is_some_and(|value| !value.as_str().starts_with(opening))
        };
        if is_misshapen("properties", '{') || is_misshapen("required", '[') {
            return Err(format!("the inputSchema of {name} has malformed properties or required"));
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

            members,
        })
    }

    pub fn with_schema_uri(self, schema_uri: Option<&'static str>) -> Self {
        Self { schema_uri, ..self }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only == Some(true)
    }

    pub fn signature(&self) -> Signature {
        Signature::of(&self.input_schema)
    }

    pub fn description(&self) -> Cow<'_, str> {
        self.members.text("description").or(self.members.text("title")).unwrap_or_default()
    }

    pub fn title_and_description(&self) -> String {
        let texts = ["title", "description"].into_iter().filter_map(|key| self.members.text(key));
        one_line(&texts.collect::<Vec<_>>().join(". "))
    }

    /// Returns what a search shows: enough to choose the tool, and usually to call it.
    pub fn line(&self, name: &str) -> String {
        let head = format!(
            "{name}{}{}",
            self.signature().line(SIGNATURE_TOKENS),
            if self.is_read_only() { " [read-only]" } else { "" }
        );
        let description = gist(&self.description(), LINE_TOKENS.saturating_sub(rough_count(&head)));
        format!("{head} {description}").trim_end().to_owned()
    }

    /// Returns all of it, under the name that clients call.
    pub fn whole(&self, name: &str) -> Object {
        self.members
            .clone()
            .with("name", Json::string(name))
            .with("inputSchema", self.input_schema.clone())
    }

    /// Returns the entry for `tools/list`.
    pub fn listing(
        &self,
        name: &str,
        Terms { may_change, takes_intent, revision }: Terms,
        exposure: &ExposureSection,
    ) -> Json {
        let mut listing = self.whole(name);
        if exposure.strip_input_schema {
            listing.set("inputSchema", ANY_ARGUMENTS);
        }
        let description = self.members.text("description").unwrap_or_default();
        if let Some((end, _)) =
            exposure.max_description_chars.and_then(|most| description.char_indices().nth(most.0))
        {
            listing.set("description", Json::string(format!("{}…", &description[..end])));
        }
        // Clients reject a result that doesn't match the schema, and legacy ones any list with a
        // schema that isn't of an object.
        let is_of_object = || {
            self.members
                .object("outputSchema")
                .is_some_and(|schema| schema.text("type").as_deref() == Some("object"))
        };
        if may_change || !(revision.is_modern() || is_of_object()) {
            listing.remove("outputSchema");
        }
        if takes_intent && self.read_only != Some(false) && !exposure.strip_input_schema {
            let mut schema = self.input_schema.object().unwrap_or_default();
            schema.set_within("properties", "_scp", HINT_SCHEMA);
            listing.set("inputSchema", schema);
        }
        listing.into()
    }
}
