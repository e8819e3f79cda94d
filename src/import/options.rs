//! Turns BullMQ's job options into Conveyor's, as `js/bullmq/jobs/native-options.ts` does for a new job. A test compares
//! the two.

use serde_json::{Map, Value, json};

type Options = Map<String, Value>;

/// BullMQ stores some options under short names.
const SHORT_NAMES: [(&str, &str); 6] = [
    ("de", "deduplication"),
    ("kl", "keepLogs"),
    ("fpof", "failParentOnFailure"),
    ("cpof", "continueParentOnFailure"),
    ("idof", "ignoreDependencyOnFailure"),
    ("rdof", "removeDependencyOnFailure"),
];
const ON_FAILURE: [(&str, &str); 4] = [
    ("removeDependencyOnFailure", "ignore"),
    ("failParentOnFailure", "defer"),
    ("continueParentOnFailure", "continue"),
    ("ignoreDependencyOnFailure", "ignore"),
];
const MOST: f64 = i32::MAX as f64;
const LONGEST_MS: f64 = 100.0 * 365.0 * 86_400_000.0;

/// What a job's options depend on beyond those that it was given.
#[derive(Default)]
pub struct Placing<'a> {
    pub id: Option<&'a str>,
    /// The priority that the job has now, which `changePriority` does not write to its options.
    pub priority: Option<i64>,
    pub is_child: bool,
    pub has_progress: bool,
    /// How many more times the job has started than its restored attempts show.
    pub unshown_starts: i64,
}

/// The options as the program gave them.
pub fn spelled_out(stored: Option<&str>) -> Result<Options, String> {
    let mut given: Options = serde_json::from_str(stored.unwrap_or("{}"))
        .map_err(|error| format!("its options are not a JSON object: {error}"))?;
    for (short, long) in SHORT_NAMES {
        let value = given.remove(short);
        given.extend(value.map(|value| (long.into(), value)));
    }
    let telemetry = [("tm", "metadata"), ("omc", "omitContext")]
        .into_iter()
        .filter_map(|(short, long)| Some((long.into(), given.remove(short)?)));
    let telemetry = Options::from_iter(telemetry);
    if !telemetry.is_empty() {
        given.insert("telemetry".into(), telemetry.into());
    }
    given.retain(|name, value| !value.is_null() && (name != "attempts" || *value != 0));
    Ok(given)
}

pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

pub fn duration(ms: f64) -> Value {
    format!("{}ms", ms.ceil().clamp(0.0, LONGEST_MS)).into()
}

fn is_true(value: &Value) -> bool {
    value.as_bool() == Some(true)
}

pub fn native(mut given: Options, placing: &Placing) -> Options {
    given.retain(|name, _| !["jobId", "parent"].contains(&name.as_str()));
    let option = |name: &str| given.get(name).unwrap_or(&Value::Null);
    let above = |name: &str, least: f64| number(option(name)).filter(|number| *number > least);
    let (on_complete, on_fail) = (removal(option("removeOnComplete")), removal(option("removeOnFail")));
    // A failed child that is removed at once can never be retried, so its parent stops waiting for it.
    let otherwise = if on_fail == true { "ignore" } else { "wait" };
    let on_failure = ON_FAILURE.iter().find(|(name, _)| is_true(option(name))).map_or(otherwise, |(_, effect)| effect);
    let delay = above("delay", 0.0).filter(|_| !given.contains_key("timestamp"));
    let priority = placing.priority.or(above("priority", 0.0).map(|priority| priority as i64));
    let mut meta = Options::new();
    meta.extend((!given.is_empty()).then(|| ("bullmq".into(), Value::Object(given.clone()).to_string().into())));
    meta.extend(
        (placing.unshown_starts != 0)
            .then(|| ("bullmq.attempts".into(), format!("[0,{}]", -placing.unshown_starts).into())),
    );
    let all = [
        ("jobId", json!(placing.id)),
        ("attempts", json!(above("attempts", 1.0).map(|attempts| attempts.ceil().min(MOST) as u32))),
        ("backoff", backoff(option("backoff"))),
        ("delay", json!(delay.map(duration))),
        ("delayAfterChildren", json!(delay.map(|_| true))),
        ("priority", json!(priority.filter(|priority| *priority > 0))),
        ("lifo", json!(is_true(option("lifo")).then_some(true))),
        ("keepProgress", json!(placing.has_progress.then_some(true))),
        ("removeOnComplete", on_complete),
        ("removeOnFail", on_fail),
        ("deduplication", deduplication(given.get("deduplication").unwrap_or(option("debounce")))),
        ("onFailure", json!(placing.is_child.then_some(on_failure))),
        ("meta", json!((!meta.is_empty()).then_some(meta))),
    ];
    without_nulls(all)
}

pub fn without_nulls<const N: usize>(fields: [(&str, Value); N]) -> Options {
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.into(), value)).collect()
}

fn backoff(given: &Value) -> Value {
    let (kind, wait) = if given.is_number() {
        (Some("fixed"), number(given))
    } else {
        (given["type"].as_str(), number(&given["delay"]))
    };
    match (kind, wait) {
        (Some(kind @ ("fixed" | "exponential")), Some(wait)) if wait > 0.0 => {
            json!({ "type": kind, "delay": duration(wait) })
        }
        _ => Value::Null,
    }
}

fn removal(given: &Value) -> Value {
    let count = if is_true(given) { Some(0.0) } else { number(given).or(number(&given["count"])) };
    let kept = json!(count.filter(|count| *count > 0.0).map(|count| count.min(MOST) as u32));
    let limits = without_nulls([
        ("count", kept),
        ("age", json!(number(&given["age"]).map(|seconds| duration(seconds * 1000.0)))),
    ]);
    if count == Some(0.0) { true.into() } else { json!((!limits.is_empty()).then_some(limits)) }
}

fn deduplication(given: &Value) -> Value {
    let Some(id) = given.get("id") else { return Value::Null };
    let window = number(&given["ttl"]).filter(|ttl| *ttl > 0.0 && !is_true(&given["keepLastIfActive"]));
    let flag = |is_set: bool| json!(is_set.then_some(true));
    let fields = [
        ("key", id.as_str().map_or_else(|| id.to_string(), str::to_owned).into()),
        ("window", json!(window.map(duration))),
        ("windowOnly", flag(window.is_some())),
        ("extend", flag(window.is_some() && is_true(&given["extend"]))),
        ("supersede", flag(is_true(&given["replace"]))),
    ];
    without_nulls(fields).into()
}
