//! `${NAME}` in a config file. Left as it is, such text would become a token that anyone could guess.

use serde_json::Value;

use super::Variables;
use crate::{Error, Result};

/// Replaces each value that is wholly `${NAME}` or `$NAME` with that variable. `path` is the place of `value`.
pub(super) fn expand(value: &mut Value, path: &str, env: &Variables) -> Result<()> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| expand(item, path, env)),
        Value::Object(fields) => fields
            .iter_mut()
            .try_for_each(|(key, field)| expand(field, [path, key].join(".").trim_start_matches('.'), env)),
        Value::String(text) => {
            // The text may be a secret, so no error quotes more of it than a variable's name.
            let invalid = |fault: &str| Error::Range(format!("Invalid {path}: {fault}"));
            if let Some(name) = variable_in(text) {
                let found = env.get(name).filter(|found| !found.is_empty());
                *text = found.ok_or_else(|| invalid(&format!("the variable {name} is not set")))?.clone();
            } else if text.split_once("${").is_some_and(|(_, rest)| rest.contains('}')) {
                return Err(invalid("a variable can only be the whole value, as in ${NAME}"));
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn variable_in(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('$')?;
    let braced = rest.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let name = braced.or(Some(rest).filter(|rest| !rest.contains(char::is_lowercase)))?;
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    is_name.then_some(name)
}
