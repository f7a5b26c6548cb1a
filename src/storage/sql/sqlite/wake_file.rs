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

/// Never returns. The file does not say what the work is, so every waiter is woken.
pub async fn listen(database: &Path, wake: OnWakeup<'_>) {
    let path = path_of(database);
    loop {
        let removal = file::on_removal(&path);
        if File::create_new(&path).is_err_and(|error| error.kind() != ErrorKind::AlreadyExists) {
            // The folder is read-only, or is not there yet.
            sleep(POLL_INTERVAL).await;
            continue;
        }
        // Work that was committed while the file was away has woken nobody.
        wake(None);
        sleep(PAUSE).await;
        match &removal {
            Some(removal) => while timeout(POLL_INTERVAL, removal.notified()).await.is_err() && path.exists() {},
            None => {
                while path.exists() {
                    sleep(PAUSE).await;
                }
            }
        }
    }
}
