//! The Lua scripts, and how the arguments of a script call are encoded. `arguments.lua` decodes them.

use std::sync::LazyLock;

use redis::{Arg, Cmd, FromRedisValue, ToRedisArgs, Value};
use rmp::encode::ByteBuf;

use crate::Result;
use crate::store::decode::unreadable;

/// Redis serves no other client while a script runs, so work that need not be atomic is split into
/// pages of this many rows.
pub const PAGE: usize = 250;
/// The most arguments for one command inside a script. Lua's `unpack` can pass only a few thousand values.
pub const MOST_ARGUMENTS: usize = 2_000;
/// A request with more arguments than this is packed into one MessagePack argument. ElastiCache Serverless accepts at
/// most 3,999 arguments.
const MOST_UNPACKED: usize = 3_000;
/// The number of leading words that are never packed: `EVALSHA`, the script's hash, the number of
/// keys, and the one key.
const HEAD: usize = 4;

pub struct Script {
    pub source: String,
    hash: String,
}

macro_rules! script {
    ($flags:literal, $($file:literal),* $(; $end:literal)?) => {
        LazyLock::new(|| {
            Script::new(concat!("#!lua", $flags, "\n", include_str!("arguments.lua"), $(include_str!($file),)* $($end)?))
        })
    };
}

/// The write script, without and with a claim after it. An add lacks `allow-oom`, so a server that is out of memory
/// refuses it before it starts. The other scripts still run on such a server, so that workers can drain the queues.
pub static ADD: [LazyLock<Script>; 2] = [
    script!("", "events.lua", "write.lua"; "return { 'done', first }"),
    script!("", "events.lua", "write.lua", "rows.lua", "claim.lua"),
];
pub static WRITE: [LazyLock<Script>; 2] = [
    script!(" flags=allow-oom", "events.lua", "write.lua"; "return { 'done', first }"),
    script!(" flags=allow-oom", "events.lua", "write.lua", "rows.lua", "claim.lua"),
];
/// Declared as `no-writes`, so it runs even on a server that refuses all writes, such as one with too few replicas.
pub static READ: LazyLock<Script> = script!(" flags=no-writes", "rows.lua", "read.lua");
pub static READ_AND_HOLD: LazyLock<Script> = script!(" flags=allow-oom", "rows.lua", "read.lua");
pub static MIGRATE: LazyLock<Script> = script!(" flags=allow-oom", "migrate.lua");
pub static REPLACE_EVENTS: LazyLock<Script> = script!(" flags=allow-oom", "replace_events.lua");
pub static RENEW: LazyLock<Script> = script!(" flags=allow-oom", "rows.lua", "renew.lua");

impl Script {
    fn new(source: &str) -> Self {
        Self { source: source.into(), hash: redis::Script::new(source).get_hash().into() }
    }

    pub fn call(&'static self, root: &str) -> Call {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&self.hash).arg(1).arg(root);
        Call { script: self, command }
    }
}

pub struct Call {
    pub script: &'static Script,
    command: Cmd,
}

impl Call {
    pub fn into_command(self) -> Cmd {
        let mut words = self.command.args_iter().map(|word| if let Arg::Simple(bytes) = word { bytes } else { b"" });
        if words.len() <= MOST_UNPACKED {
            drop(words);
            return self.command;
        }
        let (mut command, mut packed) = (Cmd::new(), ByteBuf::new());
        words.by_ref().take(HEAD).for_each(|word| _ = command.arg(word));
        // Writing to memory cannot fail.
        let _ = rmp::encode::write_array_len(&mut packed, words.len() as u32);
        for word in words {
            let _ = rmp::encode::write_str_len(&mut packed, word.len() as u32);
            packed.as_mut_vec().extend_from_slice(word);
        }
        command.arg(packed.as_slice());
        command
    }

    pub fn put(&mut self, argument: impl ToRedisArgs) -> &mut Self {
        self.command.arg(argument);
        self
    }

    pub fn list(&mut self, items: impl IntoIterator<Item: AsRef<str>, IntoIter: ExactSizeIterator>) -> &mut Self {
        let items = items.into_iter();
        self.put(items.len());
        items.for_each(|item| _ = self.put(item.as_ref()));
        self
    }
}

pub fn parse<T: FromRedisValue>(value: Value) -> Result<T> {
    T::from_redis_value(value).map_err(|_| unreadable("Redis gave an answer of another shape"))
}

/// Splits a script's reply into its leading status word, such as `done` or `busy`, and the next two values.
pub fn status_of(reply: Value) -> Result<(String, Value, Value)> {
    let mut parts = parse::<Vec<Value>>(reply)?.into_iter();
    let mut next = || parts.next().unwrap_or_default();
    Ok((parse(next())?, next(), next()))
}

/// The items of an array reply, or no items for any other reply. Parsing as a `Vec` would also accept a
/// single string as a list.
pub fn items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }
}
