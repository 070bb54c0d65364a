//! The protocol on the pipes: a ready line, and then one line of JSON for each task and each answer.

use std::io::{self, BufRead, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, thread};

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

use crate::tasks::{TaskError, Worker};

/// Several times the longest task, a non-interactive PoRep of 64 GiB.
const MAX_LINE_BYTES: u64 = 2 << 30;

/// Gives each line of `input` a thread. Damocles limits how many tasks are under way.
pub(crate) fn serve(
    worker: Worker,
    mut input: impl BufRead,
    output: impl Write + Send + 'static,
) -> io::Result<()> {
    let output = Arc::new(Output(Mutex::new(output)));
    output.write_line(format_args!("{} processor ready", worker.stage))?;
    let worker = Arc::new(worker);
    loop {
        let mut line = Vec::new();
        let length = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        if length == 0 {
            return Ok(());
        }
        let is_cut = !line.ends_with(b"\n") && input.skip_until(b'\n')? > 0;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let Some(id) = read_id(&line) else {
            tracing::error!(length, "a line has no task id that can be read, so it gets no answer");
            continue;
        };
        if is_cut {
            output.answer(id, Err(TaskError::TooLong(MAX_LINE_BYTES)));
            continue;
        }
        let (task_worker, task_output) = (worker.clone(), output.clone());
        let started = thread::Builder::new().name(format!("task-{id}")).spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(|| task_worker.work(line)));
            task_output.answer(id, result.unwrap_or(Err(TaskError::Panicked)));
        });
        if let Err(error) = started {
            output.answer(id, Err(TaskError::Thread(error)));
        }
    }
}

/// The way back to Damocles, on which lines must not mix.
struct Output<W>(Mutex<W>);

impl<W: Write> Output<W> {
    fn write_line(&self, line: impl fmt::Display) -> io::Result<()> {
        let mut output = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        output.write_all(format!("{line}\n").as_bytes())?;
        output.flush()
    }

    fn answer(&self, id: u64, result: Result<Value, TaskError>) {
        let answer = match result {
            Ok(output) => {
                tracing::info!(id, "answered a task");
                json!({"id": id, "err_msg": null, "output": output})
            }
            Err(error) => {
                tracing::error!(id, reason = ?error.to_string(), "a task failed");
                json!({"id": id, "err_msg": error.to_string(), "output": null})
            }
        };
        if let Err(error) = self.write_line(answer) {
            tracing::error!(id, "cannot write an answer: {error}");
        }
    }
}

/// The line's `id`, whatever follows it. Damocles waits for ever for a task that gets no answer.
fn read_id(line: &[u8]) -> Option<u64> {
    let mut id = None;
    // The search stops in the middle of the object, which the parser takes for an error.
    let _ = serde_json::Deserializer::from_slice(line).deserialize_map(IdSearch(&mut id));
    id
}

struct IdSearch<'a>(&'a mut Option<u64>);

impl<'de> Visitor<'de> for IdSearch<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name == "id" {
                *self.0 = Some(fields.next_value()?);
                break;
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
