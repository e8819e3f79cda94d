//! The OpenAPI document, made from the routes and the operations' own schemas.

use axum::http::StatusCode;
use heck::ToSnakeCase;
use serde_json::{Map, Value, json};
use utoipa::openapi::{OpenApi, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::parameters::{Parameters, Place};
use super::route::{Body, Route, Success};
use crate::api::{Operation, Permission};

pub(super) struct Description {
    pub path: String,
    pub method: String,
    pub operation: Value,
    schemas: Vec<(String, RefOr<Schema>)>,
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn json_content(schema: Value) -> Value {
    json!({ "content": { "application/json": { "schema": schema } } })
}

/// Describes one route. OpenAPI splits a request into parameters and a body, so the `x-` keys also give the request and
/// the reply as whole types. `scripts/operation-types.mjs` generates the TypeScript types from those keys.
pub(super) fn describe<O: Operation>(route: &Route<O>, parameters: &Parameters) -> Description {
    let mut schemas = vec![(O::name().into_owned(), O::schema())];
    O::schemas(&mut schemas);
    O::Reply::schemas(&mut schemas);
    let reply = match json!(O::Reply::schema()) {
        _ if size_of::<O::Reply>() == 0 => json!({ "type": "null" }),
        text if text["type"] == "string" => text,
        _ => {
            schemas.push((O::Reply::name().into_owned(), O::Reply::schema()));
            reference(&O::Reply::name())
        }
    };
    let mut responses = match route.success {
        Success::Json => json!({ "200": json_content(reply.clone()) }),
        Success::NoContent => json!({ "204": {} }),
        Success::CreatedIf(_) => json!({ "200": json_content(reply.clone()), "201": json_content(reply.clone()) }),
        Success::PrometheusText(_) => json!({ "200": { "content": { "text/plain": { "schema": reply } } } }),
    };
    let [is_about_one_job, is_change] = [route.path.contains("{id}"), !route.method.is_safe()];
    let can_be_missing = is_about_one_job || route.path.contains("{key}");
    let adds = matches!(O::PERMISSION, Permission::Add);
    let problems = [
        ("404", can_be_missing),
        ("409", is_change || route.path.contains("{token}")),
        ("410", route.path.ends_with("/event-log")),
        ("413", is_change),
        ("429", adds),
    ];
    let possible = problems.into_iter().filter_map(|(status, is_possible)| is_possible.then_some(status));
    for status in possible.chain(["400", "401", "403", "500", "503"]) {
        responses[status] = json_content(reference("Problem"));
    }
    let mut operation = json!({
        "operationId": O::name().to_snake_case(),
        "summary": json!(O::schema())["description"],
        "parameters": describe_parameters(parameters),
        "responses": responses,
        "x-operation": O::name(),
        "x-reply": reply,
        "x-permission": O::PERMISSION,
    });
    if let Some(schema) = describe_body(route.body, parameters) {
        operation["requestBody"] = json_content(schema);
        operation["requestBody"]["required"] = true.into();
    }
    Description { path: route.path.clone(), method: route.method.as_str().to_lowercase(), operation, schemas }
}

fn describe_parameters(parameters: &Parameters) -> Vec<Value> {
    let placed = [(Place::Path, "path"), (Place::Query, "query")];
    let all = placed.into_iter().flat_map(|(place, name)| parameters.in_place(place).map(move |it| (it, name)));
    all.map(|(it, place)| json!({ "name": it.name, "in": place, "required": it.is_required, "schema": it.schema }))
        .collect()
}

fn describe_body(body: Body, parameters: &Parameters) -> Option<Value> {
    let fields = || parameters.in_place(Place::Body);
    if body != Body::Fields {
        return fields().next().map(|field| field.schema.clone());
    }
    Some(json!({
        "type": "object",
        "properties": Map::from_iter(fields().map(|field| (field.name.clone(), field.schema.clone()))),
        "required": Vec::from_iter(fields().filter(|field| field.is_required).map(|field| &field.name)),
        "additionalProperties": false,
    }))
}

/// `others` describes the routes that are not operations, such as the streams.
pub(super) fn document(others: OpenApi, operations: Vec<Description>) -> Value {
    let mut document = json!(others);
    for Description { path, method, operation, schemas } in operations {
        document["paths"][path][method] = operation;
        for (name, schema) in schemas {
            document["components"]["schemas"][name] = json!(schema);
        }
    }
    document["components"]["securitySchemes"]["bearer"] = json!({ "type": "http", "scheme": "bearer" });
    document["security"] = json!([{ "bearer": [] }]);
    name_responses(&mut document);
    document
}

/// OpenAPI requires a description for every response. A response that has none gets the name of its status code, such
/// as "Not Found".
fn name_responses(document: &mut Value) {
    fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
        object.as_object_mut().into_iter().flatten()
    }
    for (_, operation) in members(&mut document["paths"]).flat_map(|(_, path)| members(path)) {
        for (status, response) in members(&mut operation["responses"]) {
            if response["description"].as_str().is_none_or(str::is_empty) {
                let name = status.parse::<StatusCode>().ok().and_then(|status| status.canonical_reason());
                response["description"] = name.unwrap_or(status).into();
            }
        }
    }
}
