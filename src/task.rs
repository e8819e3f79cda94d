//! Short tasks that run on whichever thread makes them ready.
//!
//! Handing work to another thread costs tens of microseconds, many times what the memory store
//! needs for a whole job. So calls and worker rounds start on the caller's thread and resume on the
//! thread that wakes them: the memory store never changes threads, and SQLite's writer answers the
//! event loop directly. In return such a task must not block, and nothing may wake one while
//! holding a lock. A bounded channel of `futures` does, so a task here may be its sender only if it is also its receiver.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

thread_local! {
    /// The task that this thread is running, then those that it woke. They take turns rather than
    /// nest, so a long chain of wake-ups needs no stack.
    static READY: RefCell<VecDeque<Arc<Task>>> = const { RefCell::new(VecDeque::new()) };
}

pub fn run_in_place(runtime: &Handle, future: BoxFuture<'static, ()>) {
    Arc::new(Task { runtime: runtime.clone(), state: Mutex::new(State { future: Some(future), is_woken: false }) })
        .wake();
}

/// Runs `work`, and returns the error if it panics. It is no `async fn`, which would hold room for `work` twice.
pub fn catch_panic<F: Future>(work: F) -> impl Future<Output = crate::Result<F::Output>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.map_err(crate::Error::from_panic))
}

struct Task {
    runtime: Handle,
    state: Mutex<State>,
}

struct State {
    /// `None` while it is being polled, and once it has ended.
    future: Option<BoxFuture<'static, ()>>,
    is_woken: bool,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let is_first = READY.with_borrow_mut(|ready| {
            ready.push_back(self.clone());
            ready.len() == 1
        });
        let mut next = is_first.then_some(self);
        while let Some(task) = next {
            task.run();
            next = READY.with_borrow_mut(|ready| {
                ready.pop_front();
                ready.front().cloned()
            });
        }
    }
}

impl Task {
    fn run(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.is_woken = true;
        let Some(mut future) = state.future.take() else { return };
        let (_runtime, waker) = (self.runtime.enter(), Waker::from(self.clone()));
        while std::mem::take(&mut state.is_woken) {
            drop(state);
            // A panic must end this task alone, not the unrelated one that happened to wake it. Whoever
            // starts a task wraps it in `catch_panic`, and so hears of it first.
            let poll = catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(&mut Context::from_waker(&waker))));
            if !matches!(poll, Ok(poll) if poll.is_pending()) {
                return;
            }
            state = self.state.lock();
        }
        state.future = Some(future);
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Poll;

    use tokio::sync::oneshot;

    use super::*;

    async fn yield_in_place() {
        let mut has_yielded = false;
        poll_fn(|context| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    #[tokio::test]
    async fn tasks_that_yield_take_turns_without_leaving_the_thread() {
        async fn count(name: char, steps: Arc<Mutex<String>>) {
            for _ in 0..3 {
                steps.lock().push(name);
                yield_in_place().await;
            }
        }
        let steps = Arc::<Mutex<String>>::default();
        let (first, second) = (count('a', steps.clone()), count('b', steps.clone()));
        let both = async {
            run_in_place(&Handle::current(), Box::pin(second));
            first.await;
        };
        run_in_place(&Handle::current(), Box::pin(both));
        assert_eq!(*steps.lock(), "ababab");
    }

    /// Tokio puts off a task that has done much in one go, and wakes it later from inside its scheduler.
    /// A task here then runs right there, where Tokio's own `yield_now` would panic.
    #[tokio::test]
    async fn a_task_that_tokio_puts_off_runs_to_its_end() {
        let (done, mut ended) = oneshot::channel();
        let work = async move {
            for _ in 0..1_000 {
                tokio::task::coop::consume_budget().await;
                yield_in_place().await;
            }
            done.send(()).unwrap();
        };
        run_in_place(&Handle::current(), Box::pin(work));
        assert_eq!(ended.try_recv(), Err(oneshot::error::TryRecvError::Empty), "Tokio did not put it off");
        ended.await.expect("the task panicked");
    }
}
