//! COPY FILES, from one stage to another.

use std::io;

use firn_types::{Error, Progress, Result};

use super::transfer::in_parallel;
use super::{Place, Root, Stage, StagedFile, invalid_path, is_stage_name};

impl Stage {
    /// Gives each file its new name below this stage's root, in place of any file that has it.
    pub fn copy_files(&self, files: &[(StagedFile, String)], threads: usize, progress: &Progress) -> Result<()> {
        for (_, name) in files {
            if !is_stage_name(name) {
                return Err(invalid_path(name));
            }
            self.check_reach(name)?;
            if let Some(reason) = self.known_file(name, 0, Default::default(), "").reason_to_keep() {
                return Err(Error::storage(format!("write '{}'", self.shown_name("", name)), reason));
            }
        }
        in_parallel(files, threads, progress, |(file, name)| self.copy_file(file, name)).map(drop)
    }

    fn copy_file(&self, file: &StagedFile, name: &str) -> Result<()> {
        let failed = |cause: io::Error| Error::storage(format!("copy '{}'", file.name), cause);
        if let (Place::Bucket(object), Root::Bucket(bucket, folder)) = (&file.place, &self.root)
            && object.bucket == *bucket
            && file.size <= MOST_COPIED_BYTES
        {
            return bucket.copy(&object.key, &format!("{folder}{name}")).map_err(failed);
        }
        let mut copy = self.new_file(name)?;
        file.stream(0..file.size).and_then(|mut bytes| io::copy(&mut bytes, &mut copy)).map_err(failed)?;
        copy.publish(true)
    }
}

/// The most that S3 copies in one request.
const MOST_COPIED_BYTES: u64 = 5 << 30;
