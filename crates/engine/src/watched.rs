//! A value whose changes can be waited for. Waiters wake in a fixed order, so a simulation repeats exactly; those of
//! tokio's `watch` wake in a random one.

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

#[derive(Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T: Clone> Watched<T> {
    pub fn get(&self) -> T {
        self.value.lock().clone()
    }

    pub fn replace(&self, value: T) -> T {
        let old = std::mem::replace(&mut *self.value.lock(), value);
        self.changed.notify_waiters();
        old
    }

    /// Ends at the first change after this call, even one before it is polled.
    pub fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Asks `find` now and after each change, until it gives something.
    pub async fn wait_for<R>(&self, mut find: impl FnMut(T) -> Option<R>) -> R {
        loop {
            let changed = self.changed();
            if let Some(found) = find(self.get()) {
                return found;
            }
            changed.await;
        }
    }
}
