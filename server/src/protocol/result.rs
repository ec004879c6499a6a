//! The result of a tool call.

use std::borrow::Cow;

use scp_filter::{Content, FieldPaths, Part, json};
use serde_json::Value;

use super::{Json, Object, Revision};

const STRUCTURED: &str = "structuredContent";

/// Where servers on the earliest SDKs put their result. It counts as one more text.
const EARLY_FORM: &str = "toolResult";

/// What a tool call returns: MCP's `CallToolResult`.
///
/// For images and other blocks, convert it from JSON:
///
/// ```
/// # use scp_hub::{Json, ToolResult};
/// let image = serde_json::json!({ "type": "image", "mimeType": "image/png", "data": "iVBORw0=" });
/// let result = ToolResult::blocks([Json::from(image)]);
/// ```
#[derive(Clone, Debug)]
pub struct ToolResult {
    pub(crate) members: Object,
    /// Whether its maker has already kept to the budget and counted it.
    pub(crate) is_fitted: bool,
}

impl ToolResult {
    /// Returns a result of one text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::blocks([text_block(text)])
    }

    /// Returns a failure that the model can read and act on.
    pub fn error(reason: impl Into<String>) -> Self {
        Self::from_members(Self::text(reason).members.with("isError", Json::literal("true")))
    }

    /// Returns a result of these content blocks.
    pub fn blocks(blocks: impl IntoIterator<Item = Json>) -> Self {
        Self::from_members(Object::default().with("content", Json::array(blocks)))
    }

    /// Takes a whole `CallToolResult`. Returns `None` if `json` isn't an object.
    pub fn from_json(json: &Json) -> Option<Self> {
        json.object().map(Self::from_members)
    }

    pub(crate) fn from_members(members: Object) -> Self {
        Self { members, is_fitted: false }
    }

    /// Takes a result that asks for input, which has nothing to fit.
    pub(crate) fn interim(members: Object) -> Self {
        Self { members: super::input::interim_part(members), is_fitted: true }
    }

    /// Returns the whole `CallToolResult`.
    pub fn to_json(&self) -> Json {
        self.members.clone().into()
    }

    /// Whether the tool failed.
    pub fn is_error(&self) -> bool {
        self.members.flag("isError") == Some(true)
    }

    pub(crate) fn structured(&self) -> Option<&str> {
        self.members.get(STRUCTURED).map(Json::as_str)
    }

    /// Returns each block's text, still as JSON, or else the block. Content that isn't a list is
    /// taken as one block, so that it can't pass uncounted.
    fn raw_parts(&self) -> impl Iterator<Item = Result<RawText<'_>, &str>> {
        let content = self.members.get("content").map(Json::as_str);
        let blocks =
            content.map(|content| json::elements(content).unwrap_or_else(|| vec![content]));
        let early =
            self.members.get(EARLY_FORM).map(|json| Ok(RawText { text: json.as_str(), uri: None }));
        blocks.into_iter().flatten().map(|block| RawText::of(block).ok_or(block)).chain(early)
    }

    /// Returns the size of the JSON that counts toward a budget. No token is shorter than a byte.
    pub(crate) fn counted_bytes(&self) -> usize {
        self.raw_parts().flatten().map(|raw| raw.text.len()).sum::<usize>()
            + self.structured().map_or(0, str::len)
    }

    pub(crate) fn parts(&self) -> Vec<Part<'_>> {
        let parts = self.raw_parts().map(|raw| match raw {
            Ok(RawText { text, uri }) => Part::Text {
                text: json::string(text).unwrap_or(Cow::Borrowed(text)),
                uri: uri.and_then(json::string),
            },
            Err(block) => Part::Media(block),
        });
        parts.collect()
    }

    pub(crate) fn content(&self) -> Content<'_> {
        Content::new(self.parts(), self.structured())
    }

    pub(crate) fn set_blocks(&mut self, change: impl FnOnce(Vec<Json>) -> Vec<Json>) {
        let content = self.members.get("content");
        let blocks =
            content.map(|content| content.elements().unwrap_or_else(|| vec![content.clone()]));
        self.members.set("content", Json::array(change(blocks.unwrap_or_default())));
    }

    /// Removes the structured form, and adds what only it said as a text.
    pub(crate) fn drop_structured(&mut self, addition: Option<String>) {
        self.members.remove(STRUCTURED);
        addition.into_iter().for_each(|text| self.add_text(text));
    }

    pub(crate) fn add_text(&mut self, text: String) {
        self.set_blocks(|blocks| blocks.into_iter().chain([text_block(text)]).collect());
    }

    /// Leaves all that the result says in its blocks, to stand among those of others.
    pub(crate) fn flatten(&mut self) {
        let addition = self.content().addition().map(str::to_owned);
        let early = self.members.remove(EARLY_FORM).map(|json| json.to_string());
        self.drop_structured(addition.or(early));
    }

    /// Removes fields from the JSON in both forms.
    pub(crate) fn strip(&mut self, fields: &FieldPaths) {
        if fields.is_empty() {
            return;
        }
        let from_text = |text: &Json| fields.removed_from(&text.text()?).map(Json::string);
        let from_holder =
            |holder: Object| Some(holder.clone().with("text", from_text(holder.get("text")?)?));
        let from_block = |block: &Json| {
            let block = block.object()?;
            match block.object("resource") {
                Some(resource) => Some(block.with("resource", from_holder(resource)?).into()),
                None => from_holder(block).map(Json::from),
            }
        };
        let from_value = |value: &Json| fields.removed_from(value.as_str())?.parse::<Json>().ok();
        let from_items = |items: Vec<Json>| -> Vec<_> {
            let from_item = |item: &Json| from_block(item).or_else(|| from_text(item));
            items.into_iter().map(|item| from_item(&item).unwrap_or(item)).collect()
        };
        // Servers wrap the same data in a member: as a value, as its text, or as a list of either.
        let from_any = |data: &Json| {
            let data = from_text(data).or_else(|| from_value(data)).unwrap_or_else(|| data.clone());
            data.elements().map_or(data.clone(), |items| Json::array(from_items(items)))
        };
        self.set_blocks(from_items);
        for form in [STRUCTURED, EARLY_FORM] {
            let Some(mut data) = self.members.get(form).map(from_any) else { continue };
            for key in ["result", "content", "data"] {
                if let Some((outer, inner)) =
                    data.object().and_then(|outer| Some((outer.clone(), from_any(outer.get(key)?))))
                {
                    data = outer.with(key, inner).into();
                }
            }
            self.members.set(form, data);
        }
    }

    pub(crate) fn into_blocks(mut self) -> Vec<Json> {
        let mut taken = Vec::new();
        self.set_blocks(|blocks| std::mem::replace(&mut taken, blocks));
        taken
    }

    /// Replaces all text, in both forms, with `view`. Other blocks stay beside it.
    pub(crate) fn replace_text(
        &mut self,
        view: String,
        request_id: &str,
        next_offset: Option<usize>,
    ) {
        self.members.remove(STRUCTURED);
        self.members.remove(EARLY_FORM);
        let mut handle = Object::default().with("request_id", Json::string(request_id));
        self.set_blocks(|blocks| {
            let (texts, media): (Vec<_>, Vec<_>) =
                blocks.into_iter().partition(|block| RawText::of(block.as_str()).is_some());
            let texts: Vec<_> =
                texts.iter().map(|block| block.object().unwrap_or_default()).collect();
            if let [only] = &texts[..]
                && let Some(mut resource) = only.object("resource")
            {
                resource.remove("text");
                handle.set("resource", resource);
            }
            let mut view = text_members(view);
            // They say who the text is for, which holds of the view if it holds of all its sources.
            let annotations = texts.first().and_then(|first| first.get("annotations"));
            if let Some(shared) = annotations
                .filter(|_| texts.iter().all(|text| text.get("annotations") == annotations))
            {
                view.set("annotations", shared.clone());
            }
            std::iter::once(view.into()).chain(media).collect()
        });
        if let Some(offset) = next_offset {
            handle.set("next_offset", Value::from(offset));
        }
        self.members.set_within("_meta", "scp/result", handle);
    }

    /// Turns what a client of `revision` would reject into text.
    pub(crate) fn adapt_to(&mut self, revision: Revision) {
        if !revision.is_modern()
            && self.members.get(STRUCTURED).is_some_and(|json| !json.is_object())
        {
            self.flatten();
        }
        let may_hold_newer = |content: &Json| {
            ["\"resource_link\"", "\"audio\""].iter().any(|kind| content.as_str().contains(kind))
        };
        if revision < Revision::V2025_06_18
            && self.members.get("content").is_some_and(may_hold_newer)
        {
            self.set_blocks(|blocks| {
                blocks
                    .into_iter()
                    .map(|block| as_known_to(revision, &block).unwrap_or(block))
                    .collect()
            });
        }
    }
}

fn text_members(text: impl Into<String>) -> Object {
    Object::default().with("type", Json::literal(r#""text""#)).with("text", Json::string(text))
}

pub fn text_block(text: impl Into<String>) -> Json {
    text_members(text).into()
}

/// Returns a text in place of a block that a client of `revision` would reject.
pub fn as_known_to(revision: Revision, block: &Json) -> Option<Json> {
    let members = block.object()?;
    match &*members.text("type")? {
        "resource_link" => Some(text_block(block.as_str())),
        "audio" if revision < Revision::V2025_03_26 => {
            let kind = members.text("mimeType").unwrap_or_default();
            Some(text_block(format!(
                "[audio ({kind}), which protocol {} can't carry]",
                revision.name()
            )))
        }
        _ => None,
    }
}

/// The text of a block or of the resource that it embeds, still as JSON.
struct RawText<'a> {
    text: &'a str,
    uri: Option<&'a str>,
}

impl<'a> RawText<'a> {
    fn of(block: &'a str) -> Option<Self> {
        let Some(mut members) = json::members(block) else {
            return Some(Self { text: block, uri: None });
        };
        let find = |members: &[_], key| json::member(members, key).filter(|value| *value != "null");
        if matches!(find(&members, "type"), Some(r#""image""# | r#""audio""#)) {
            return None;
        }
        if find(&members, "text").is_none() {
            members = json::members(find(&members, "resource")?)?;
        }
        Some(Self { text: find(&members, "text")?, uri: find(&members, "uri") })
    }
}
