//! A minimal executor for short tasks, which run on whichever thread starts or wakes them.
//!
//! Handing work to another thread costs tens of microseconds, many times what the memory store needs for a whole job.
//! So calls and worker rounds start on the caller's thread, and resume on the thread that wakes them. The memory store
//! then never changes threads, and SQLite's writer thread posts its replies straight to JavaScript.
//!
//! This has two costs. Such a task must never block. And no code may wake such a task while holding a lock, because the
//! task may run at once and need the same lock. The bounded channel of the `futures` crate wakes a sender while holding
//! a lock, so a task here may send on such a channel only if the same task is also the receiver.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

thread_local! {
    /// The task that this thread is running, followed by the tasks that have been woken meanwhile. They run one after
    /// another rather than nested, so a long chain of wake-ups cannot overflow the stack.
    static READY: RefCell<VecDeque<Arc<Task>>> = const { RefCell::new(VecDeque::new()) };
}

pub fn run_in_place(runtime: &Handle, future: BoxFuture<'static, ()>) {
    Arc::new(Task { runtime: runtime.clone(), state: Mutex::new(State { future: Some(future), is_woken: false }) })
        .wake();
}

/// Runs `work` to its end on this thread. Tokio's cooperative budget is turned off, because only a scheduler renews it:
/// an in-place task that `work` wakes once the budget is spent would be put off and polled again for ever.
#[cfg(any(feature = "node", test))]
pub fn block_on<F: Future>(runtime: &Handle, work: F) -> F::Output {
    runtime.block_on(tokio::task::coop::unconstrained(work))
}

/// Lets the tasks that this task has woken run first.
pub async fn yield_in_place() {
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

/// Runs `work`, and turns a panic into an error. This is not an `async fn`, because the future of an `async fn` would
/// reserve space for `work` twice.
pub fn catch_panic<F: Future>(work: F) -> impl Future<Output = crate::Result<F::Output>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.map_err(crate::Error::from_panic))
}

struct Task {
    runtime: Handle,
    state: Mutex<State>,
}

struct State {
    /// `None` while the future is being polled, and after it has finished.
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
            // A panic must end only this task, and not the unrelated task that happened to wake it. The panic is not
            // reported here, because the code that starts a task wraps it in `catch_panic` and reports it there.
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
    use tokio::sync::oneshot;

    use super::*;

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

    #[test]
    fn a_task_that_is_woken_from_a_blocking_call_has_no_budget_to_run_out_of() {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let (done, ended) = oneshot::channel();
        let spend = async move {
            let mut rounds = 0;
            while rounds < 1_000 && tokio::task::coop::has_budget_remaining() {
                tokio::task::coop::consume_budget().await;
                rounds += 1;
            }
            done.send(rounds).unwrap();
        };
        let rounds = block_on(runtime.handle(), async {
            run_in_place(runtime.handle(), Box::pin(spend));
            ended.await
        });
        assert_eq!(rounds, Ok(1_000));
    }

    /// Tokio defers a task that has used up its cooperative budget, and wakes it later from inside the scheduler. An
    /// in-place task then runs inside the scheduler, where Tokio's own `yield_now` would panic.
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
