use backstop_job::Digest;
use backstop_moderation::{Image, Moderate};
use backstop_producer::{Enqueue, Producer};
use serde::Serialize;
use std::path::Path;

/// A row's text, id, tenant, subject, label and image, in that order.
pub(super) type Cells = [Option<String>; COLUMNS];
pub(super) const COLUMNS: usize = 6;

/// One text of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    /// The line that it starts on.
    pub line: u64,
    /// Its own id, or else its number among the rows.
    pub id: String,
    pub text: String,
    pub image: Option<Image>,
    pub tenant: Option<String>,
    pub subject: Option<String>,
    pub label: Option<String>,
    /// From its content as well as its id, so that an edited text never gets the old one's verdict.
    /// A row's place is no part of it, so a sorted or longer file repeats no work.
    pub key: Digest,
}

#[derive(Serialize)]
struct Meta<'a> {
    id: &'a str,
}

impl Row {
    pub(super) fn new(
        line: u64,
        number: u64,
        [text, rest @ ..]: Cells,
        folder: &Path,
    ) -> Result<Self, String> {
        let [id, tenant, subject, label, image] =
            rest.map(|cell| Some(cell?.trim().to_owned()).filter(|cell| !cell.is_empty()));
        let image =
            image.map(|cell| image_at(&cell, folder)).transpose().map_err(|error| error.to_string())?;
        let text = text
            .filter(|text| !text.trim().is_empty())
            .or(image.as_ref().map(|_| String::new()))
            .ok_or("it has no text")?;
        let [id_part, tenant_part, subject_part] =
            [&id, &tenant, &subject].map(|part| part.as_deref().unwrap_or_default().as_bytes());
        let key = Digest::of(&[id_part, tenant_part, subject_part, text.as_bytes()]);
        let key = image.as_ref().map_or(key, |image| Digest::of(&[&key.0, image.as_str().as_bytes()]));
        Ok(Self {
            line,
            id: id.unwrap_or_else(|| number.to_string()),
            text,
            image,
            tenant,
            subject,
            label,
            key,
        })
    }

    pub fn content(&self) -> Moderate {
        self.image.iter().cloned().fold(Moderate::text(&self.text), Moderate::with_image)
    }

    /// The row as a job.
    pub fn job(&self, producer: &Producer, queue: &str) -> Enqueue<Moderate> {
        let job = producer.enqueue(self.content());
        let job = job.queue(queue).key(self.key.to_string()).meta(Meta { id: &self.id });
        let job = self.tenant.iter().fold(job, Enqueue::tenant);
        self.subject.iter().fold(job, Enqueue::subject)
    }
}

/// A cell holds a URL, or a path from the folder of the file that it is in.
fn image_at(cell: &str, folder: &Path) -> backstop_job::Result<Image> {
    match cell.split_once(':').map(|(scheme, _)| scheme.to_lowercase()).as_deref() {
        Some("http" | "https" | "data") => Ok(Image::from_url(cell)),
        _ => Image::open(&folder.join(cell)),
    }
}
