//! `conveyor reencrypt`.

use indicatif::{ProgressBar, ProgressStyle};

use super::args::Shared;
use super::output::Output;
use super::{NewKey, Stop, connect};
use crate::config::Variables;
use crate::engine::{Host, Reencrypted};

pub(super) async fn run(shared: &Shared, env: &Variables, host: Host) -> Result<i32, Stop> {
    let engine = connect(shared, env, host, NewKey::Use).await?;
    let style = ProgressStyle::with_template("{spinner} {human_pos} jobs checked").expect("the template is valid");
    let bar = ProgressBar::new_spinner().with_style(style);
    let outcome = engine.reencrypt(|rows| bar.inc(rows as u64)).await;
    bar.finish_and_clear();
    engine.close().await;
    let report = outcome?;
    Output::new(shared.json).report(&serde_json::json!(report), &describe(&report))?;
    Ok(0)
}

fn describe(Reencrypted { key, rewritten, retired_keys, plain_hashes }: &Reencrypted) -> String {
    let mut text = format!("All that could be read is encrypted with the key {key:?}. Values rewritten: {rewritten}.");
    if !retired_keys.is_empty() {
        text += &format!(" Keys that only backups need now: {}.", retired_keys.join(", "));
    }
    if *plain_hashes > 0 {
        text += &format!(
            " Jobs that still use a deduplication hash from before encryption: {plain_hashes}. Run this again once they have ended and their windows have passed."
        );
    }
    text
}
