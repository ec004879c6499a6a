//! Supplies the parameters of `#[tool]` and `#[backend]` functions.

use std::any::type_name;
use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::backend::Context;
use crate::caller::Caller;
use crate::protocol::Json;

/// The app's state, one value of each type.
pub type States = axum::http::Extensions;

/// One call of a `#[tool]` function.
#[doc(hidden)]
pub struct Invocation {
    pub(crate) arguments: Json,
    pub(crate) context: Context,
    pub(crate) states: Arc<States>,
}

/// A tool's parameter. `Via` only keeps the implementation for arguments apart from the others.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be a tool's parameter",
    note = "a tool takes `State<T>`, `Caller`, `Context`, and one type that derives `Deserialize` and `JsonSchema`"
)]
pub trait Extract<Via>: Sized {
    const IS_ARGUMENTS: bool = false;

    fn declare(_: &States) -> Result<Option<Json>, String> {
        Ok(None)
    }

    fn extract(invocation: &Invocation) -> Result<Self, String>;
}

#[doc(hidden)]
pub enum ViaArguments {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Extract<ViaArguments> for T {
    const IS_ARGUMENTS: bool = true;

    fn declare(_: &States) -> Result<Option<Json>, String> {
        input_schema::<T>().map(Some)
    }

    fn extract(invocation: &Invocation) -> Result<Self, String> {
        let mut arguments = serde_json::Deserializer::from_str(invocation.arguments.as_str());
        serde_path_to_error::deserialize(&mut arguments)
            .map_err(|error| format!("Invalid arguments: {error}"))
    }
}

#[diagnostic::do_not_recommend]
impl Extract<()> for Context {
    fn extract(invocation: &Invocation) -> Result<Self, String> {
        Ok(invocation.context.clone())
    }
}

#[diagnostic::do_not_recommend]
impl Extract<()> for Caller {
    fn extract(invocation: &Invocation) -> Result<Self, String> {
        Ok(invocation.context.caller().clone())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> Extract<()> for State<T> {
    fn declare(states: &States) -> Result<Option<Json>, String> {
        Self::from_states(states).map(|_| None)
    }

    fn extract(invocation: &Invocation) -> Result<Self, String> {
        Self::from_states(&invocation.states)
    }
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be a backend's parameter",
    note = "a backend takes only `State<T>`"
)]
pub trait FromStates: Sized {
    fn from_states(states: &States) -> Result<Self, String>;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> FromStates for State<T> {
    fn from_states(states: &States) -> Result<Self, String> {
        let missing =
            || format!("it takes State<{}>; pass one to the builder's `state`", type_name::<T>());
        states.get().cloned().map(State).ok_or_else(missing)
    }
}

/// Returns a schema in the plain form that every model API takes: no `$ref` unless the type is
/// recursive, and an optional argument as one that isn't required.
fn input_schema<T: JsonSchema>() -> Result<Json, String> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let is_union = schema.get("oneOf").or(schema.get("anyOf")).is_some();
    // One tool with a union at the top of its schema makes some model APIs refuse every request.
    if is_union || schema.get("type").is_none_or(|kind| kind != "object") {
        return Err(format!(
            "its arguments must be a struct with named fields, not {}",
            type_name::<T>()
        ));
    }
    schema.remove("title");
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in
        properties.into_iter().flatten().filter_map(|(_, property)| property.as_object_mut())
    {
        if let Some([only, null]) =
            property.get("type").and_then(Value::as_array).map(Vec::as_slice)
            && null == "null"
        {
            property.insert("type".into(), only.clone());
            property.retain(|key, value| key != "default" || !value.is_null());
        }
    }
    Ok(schema.to_value().into())
}
