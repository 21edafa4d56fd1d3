//! An open cluster: its metadata, its chunks, and making the first durable.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use crate::Options;
use crate::chunks::ChunkStore;
use crate::directory::Directory;
use crate::error::{Error, Result, error};
use crate::master::Master;
use crate::store::Store;

pub(crate) struct Cluster {
    pub options: Options,
    pub chunks: Arc<ChunkStore>,
    master: Mutex<Master>,
    /// Holds the error instead once a save has failed, since memory is then ahead of the disk for good.
    store: Mutex<Result<Store>>,
    /// The last of the master's commits that is on disk.
    saved: AtomicU64,
    controllers: Mutex<Vec<JoinHandle<()>>>,
    // Last, so that the lock outlives the open files.
    pub directory: Directory,
}

impl Cluster {
    pub fn open(directory: Directory, options: Options) -> Result<Arc<Self>> {
        let store = Store::open(&directory.path().join("metadata.redb"))?;
        let chunks = ChunkStore::open(directory.path().join("chunks"))?;
        let (mut master, used_chunks) = Master::load(store.records()?, &chunks)?;
        chunks.keep_only(&used_chunks)?;
        options.tokens.users().try_for_each(|user| master.ensure_user(user))?;
        let cluster = Self {
            options,
            chunks,
            master: Mutex::new(master),
            store: Mutex::new(Ok(store)),
            saved: AtomicU64::new(0),
            controllers: Mutex::default(),
            directory,
        };
        cluster.keep_house()?;
        Ok(Arc::new(cluster))
    }

    /// Runs `action` on the metadata, and returns once all that it may have seen or committed is on disk.
    pub fn with_master<T>(&self, action: impl FnOnce(&mut Master) -> Result<T>) -> Result<T> {
        let mut master = lock(&self.master)?;
        let result = action(&mut master);
        let seen = master.commit_count();
        drop(master);
        if self.saved.load(Ordering::Acquire) < seen {
            // Whoever gets the store first saves for all who wait, so one fsync serves many commits.
            let mut store = lock(&self.store)?;
            if self.saved.load(Ordering::Acquire) < seen {
                self.save(&mut store)?;
            }
        }
        result
    }

    pub fn keep_house(&self) -> Result<()> {
        lock(&self.master)?.keep_house(self.options.tablet_delay);
        self.save(&mut *lock(&self.store)?)
    }

    fn save(&self, store: &mut Result<Store>) -> Result<()> {
        let mut master = lock(&self.master)?;
        let (commits, records) = (master.commit_count(), master.take_unsaved());
        // Taken under the same lock: no record that is on disk after this save can name these chunks.
        let unused = self.chunks.take_unused();
        drop(master);
        let open = store.as_ref().map_err(Error::clone)?;
        if !records.is_empty()
            && let Err(cause) = self.chunks.sync().and_then(|()| open.write(&records))
        {
            let error = error!("The embedded cluster cannot save its metadata and must be restarted").caused_by(cause);
            *store = Err(error.clone());
            return Err(error);
        }
        self.saved.store(commits, Ordering::Release);
        self.chunks.delete(&unused);
        Ok(())
    }

    /// Makes [`Cluster::close`] wait for an operation's thread.
    pub fn track(&self, controller: JoinHandle<()>) -> Result<()> {
        let mut controllers = lock(&self.controllers)?;
        controllers.retain(|controller| !controller.is_finished());
        controllers.push(controller);
        Ok(())
    }

    pub fn close(&self) -> Result<()> {
        lock(&self.master)?.abort_everything();
        let controllers = std::mem::take(&mut *lock(&self.controllers)?);
        controllers.into_iter().for_each(|controller| drop(controller.join()));
        self.keep_house()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    mutex.lock().map_err(|_| error!("The embedded cluster has failed and must be restarted"))
}
