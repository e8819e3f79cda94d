//! Decides whether each field of an operation's request goes in the path, the query or the body, and collects the
//! fields from an incoming HTTP request.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::route::{Body, Route};
use crate::api::{Fields, Operation};
use crate::input::unknown_option;
use crate::{Error, Result};

/// These request fields are objects, which HTTP flattens: each of their own fields is a separate parameter.
const NESTED: [&str; 2] = ["job", "filter"];
const FILTER_KEYS: [&str; 8] = ["state", "name", "group", "since", "until", "text", "meta", "data"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Path,
    Query,
    Body,
}

pub(super) struct Parameter {
    /// The parameter's name in HTTP.
    pub name: String,
    pub place: Place,
    pub schema: Value,
    pub is_required: bool,
    field: String,
    nested_in: Option<String>,
}

pub(super) struct Parameters {
    pub all: Vec<Parameter>,
    body: Body,
    content: &'static [&'static str],
    only_reads: bool,
}

impl Parameter {
    fn is_list(&self) -> bool {
        let kind = &self.schema["type"];
        kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("array")))
    }

    fn slot_in<'a>(&self, request: &'a mut Value) -> &'a mut Value {
        let object = self.nested_in.iter().fold(request, |request, object| &mut request[object]);
        &mut object[&self.field]
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value, bool)> {
    let is_required = |name: &String| schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
    let all = schema["properties"].as_object().into_iter().flatten();
    all.map(move |(name, property)| (name, property, is_required(name)))
}

impl Parameters {
    pub fn of<O: Operation>(route: &Route<O>) -> Self {
        Self::from_schema(&json!(O::schema()), &route.path, route.body, O::CONTENT, route.method.is_safe())
    }

    fn from_schema(schema: &Value, path: &str, body: Body, content: &'static [&str], only_reads: bool) -> Self {
        let (nested, plain): (Vec<_>, Vec<_>) =
            properties(schema).partition(|(name, ..)| NESTED.contains(&name.as_str()));
        let nested =
            nested.into_iter().flat_map(|(object, schema, _)| properties(schema).map(move |it| (Some(object), it)));
        let mut all = Vec::<Parameter>::new();
        for (nested_in, (field, schema, is_required)) in nested.chain(plain.into_iter().map(|it| (None, it))) {
            // Only the first field with a given name goes in the path. `SendMessage` has both its job's `id`, which is
            // in the path, and the message's own `id`, which is in the body.
            let is_in_path = path.contains(&format!("{{{field}}}")) && all.iter().all(|other| other.field != *field);
            let place = match body {
                _ if is_in_path => Place::Path,
                Body::Fields => Place::Body,
                Body::Field(name) if name == field => Place::Body,
                Body::Field(_) | Body::None => Place::Query,
            };
            // A query repeats its key for each item of a list, as in `state=waiting&state=delayed`, so the key is
            // singular.
            let name = if field == "states" && place == Place::Query { "state" } else { field }.to_owned();
            let (schema, field, nested_in) = (schema.clone(), field.clone(), nested_in.cloned());
            all.push(Parameter { name, place, schema, is_required, field, nested_in });
        }
        Self { all, body, content, only_reads }
    }

    pub fn in_place(&self, place: Place) -> impl Iterator<Item = &Parameter> {
        self.all.iter().filter(move |parameter| parameter.place == place)
    }

    fn find(&self, place: Place, name: &str) -> Result<&Parameter> {
        let known = self.in_place(place).map(|parameter| parameter.name.as_str());
        self.in_place(place).find(|parameter| parameter.name == name).ok_or_else(|| unknown_option("", name, known))
    }

    pub fn gather(&self, path: Vec<(String, String)>, query: Option<&str>, body: &[u8]) -> Result<Fields> {
        let mut request = json!({});
        for (name, text) in path {
            *self.find(Place::Path, &name)?.slot_in(&mut request) = text.into();
        }
        self.gather_query(query.unwrap_or_default(), &mut request)?;
        self.gather_body(body, &mut request)?;
        Ok(request.as_object_mut().map(std::mem::take).unwrap_or_default())
    }

    fn gather_query(&self, query: &str, request: &mut Value) -> Result<()> {
        // A read that has no query parameters ignores an unknown key, such as a browser's cache buster, unless the key
        // is a filter's. A request that changes something ignores no key, which may have been meant to limit the change.
        let is_lenient = self.only_reads && self.in_place(Place::Query).next().is_none();
        for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
            if is_lenient && FILTER_KEYS.contains(&&*name) {
                return Err(Error::Type(format!("Invalid {name}: this route takes no filter")));
            } else if is_lenient {
                continue;
            }
            let parameter = self.find(Place::Query, &name)?;
            // A read treats an empty value as a missing one. That does not apply to a filter, to the scope of a pause
            // or to a request that changes something, where dropping the value would make the call cover more jobs than
            // intended. Nor does it apply to `after`, where it would skip events.
            let narrows = parameter.nested_in.is_some() || ["group", "jobName", "after"].contains(&&*name);
            if text.is_empty() && self.only_reads && !narrows {
                continue;
            }
            match parameter.slot_in(request) {
                Value::Array(items) => items.push(text.into()),
                slot @ Value::Null => *slot = if parameter.is_list() { json!([text]) } else { text.into() },
                _ => return Err(Error::Type(format!("Invalid {name}: it is given more than once"))),
            }
        }
        Ok(())
    }

    fn gather_body(&self, body: &[u8], request: &mut Value) -> Result<()> {
        let fields: BTreeMap<String, &RawValue> = match self.body {
            Body::None if self.only_reads || matches!(body.trim_ascii(), b"" | b"{}" | b"null") => return Ok(()),
            Body::None => {
                return Err(Error::Type(
                    "Invalid body: this route takes none. Any filter and other parameters go in the query".into(),
                ));
            }
            Body::Field(name) => BTreeMap::from([(name.into(), self.parse(body)?)]),
            Body::Fields if body.is_empty() && self.in_place(Place::Body).all(|it| !it.is_required) => return Ok(()),
            Body::Fields => self.parse(body)?,
        };
        for (name, json) in fields {
            *self.find(Place::Body, &name)?.slot_in(request) = match self.content.contains(&name.as_str()) {
                true => json.get().into(),
                false => self.parse(json.get().as_bytes())?,
            };
        }
        Ok(())
    }

    fn parse<'a, T: serde::Deserialize<'a>>(&self, json: &'a [u8]) -> Result<T> {
        serde_json::from_slice(json).map_err(|error| {
            let fields = Vec::from_iter(self.in_place(Place::Body).map(|it| format!("{:?}: …", it.name))).join(", ");
            let shape = if self.body == Body::Fields { format!("; send {{{fields}}}") } else { String::new() };
            Error::Type(format!("Invalid JSON body: {error}{shape}"))
        })
    }
}
