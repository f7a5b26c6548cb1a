//! Wake-ups between the processes that share a SQLite file.
//!
//! A process that waits for work keeps an empty file beside the database, and one that has committed work removes
//! it. With nobody waiting, that costs the writer one failed system call.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::storage::file;
use crate::storage::server::backend::OnWakeup;
use crate::storage::server::wakeups::POLL_INTERVAL;

/// Lets a busy writer's wake-ups gather. It is also how often the file is looked for where no watch reports it.
const PAUSE: Duration = Duration::from_millis(5);

fn path_of(database: &Path) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push("-wake");
    name.into()
}

pub fn remove(database: &Path) {
    _ = fs::remove_file(path_of(database));
}

/// Leaves no file behind. Another process that is still waiting makes it again.
struct RemoveOnDrop<'a>(&'a Path);

impl Drop for RemoveOnDrop<'_> {
    fn drop(&mut self) {
        remove(self.0);
    }
}

/// Never returns. The file does not say what the work is, so every waiter is woken.
pub async fn listen(database: &Path, wake: OnWakeup<'_>) {
    let (path, _cleanup) = (path_of(database), RemoveOnDrop(database));
    loop {
        let removal = file::on_removal(&path);
        // The database may not be there yet, or its folder may be read-only or in the middle of being removed.
        let is_made =
            database.exists() && !File::create_new(&path).is_err_and(|error| error.kind() != ErrorKind::AlreadyExists);
        if !is_made {
            sleep(PAUSE * 10).await;
            continue;
        }
        // Work that was committed while the file was away has woken nobody.
        wake(None);
        match &removal {
            Some(removal) => while timeout(POLL_INTERVAL, removal.notified()).await.is_err() && path.exists() {},
            None => {
                while path.exists() {
                    sleep(PAUSE).await;
                }
            }
        }
        wake(None);
        sleep(PAUSE).await;
    }
}
