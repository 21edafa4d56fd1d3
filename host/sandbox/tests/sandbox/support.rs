//! Runs rows written as text through a pipeline.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use ytferry_engine::pipeline::{Coding, Culprit, Disclosure, Pipeline, RejectLog, Rejects, Step};
use ytferry_engine::{Block, Count, Extent, Frame, Payload, Result, Source, Unit, block};
use ytferry_model::batch::{Format, Options, Setup, Transform};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Node};
use ytferry_sandbox::{BuiltIn, Limits, PluginKind, SandboxedCodec, SandboxedTransform};

pub const SCHEMALESS: &str = "<strict=%false>[]";
pub const KEY: &str = "s3cr3t";

pub fn schema(text: &str) -> Schema {
    Schema::from_node(&yson::parse(text).unwrap()).unwrap()
}

pub fn rows(text: impl AsRef<[u8]>) -> Vec<Node> {
    yson::parse_list_fragment(text).unwrap()
}

pub fn built_in(name: &str) -> Arc<dyn Transform> {
    let plugin = BuiltIn::find(PluginKind::Transform, name).unwrap().load().unwrap();
    Arc::new(SandboxedTransform::new(plugin, Some(name), Limits::TRANSFORM.into()).unwrap())
}

/// A table in memory, with a range for each text.
pub struct Ranges {
    pub texts: Vec<String>,
    pub counts: Vec<u64>,
}

impl Ranges {
    pub fn new(texts: &[&str]) -> Self {
        let counts = texts.iter().map(|text| rows(text).len() as u64).collect();
        Self { texts: texts.iter().map(ToString::to_string).collect(), counts }
    }
}

#[async_trait]
impl Source for Ranges {
    fn name(&self) -> String {
        "//t".into()
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        self.texts.len() as u64
    }

    fn extent(&self, index: u64) -> Extent {
        let start = self.counts[..index as usize].iter().sum();
        Extent { span: Some(start..start + self.counts[index as usize]), bytes: 1 }
    }

    fn stream_memory(&self) -> u64 {
        0
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let frames = self.texts[index as usize].as_bytes().chunks(32_768).map(|piece| Frame::compress(piece, 1));
        let blocks = stream::iter([frames.collect::<Result<_>>().map(Block::Zstd)]).boxed();
        Ok(Payload { blocks, count: Count::known(self.counts[index as usize]) })
    }
}

#[derive(Clone, Default)]
pub struct Log(pub Arc<Mutex<Vec<Node>>>);

#[async_trait]
impl RejectLog for Log {
    async fn append(&self, records: Vec<Node>) -> Result<()> {
        self.0.lock().unwrap().extend(records);
        Ok(())
    }
}

fn culprit(name: String) -> Culprit {
    Culprit { name: name.into(), disclosure: Disclosure::Everything }
}

pub struct Job(pub Pipeline);

impl Job {
    pub fn new(input_schema: &str) -> Self {
        let codec = Arc::new(SandboxedCodec::built_in("yson").unwrap());
        let coding = Coding { culprit: culprit("format yson".into()), codec, format: Format::parse("yson").unwrap() };
        let (input, input_schema) = (coding.clone(), schema(input_schema));
        Self(Pipeline { input, input_schema, steps: Vec::new(), output: coding, zstd_level: Some(1), rejects: None })
    }

    pub fn try_with(mut self, transform: Arc<dyn Transform>, options: &str) -> Result<Self> {
        let (options, secrets) = (Options::from_yson(options).unwrap(), vec![("key".into(), KEY.into())]);
        let setup = Setup { options, secrets, schema: self.0.output_schema().clone() };
        let culprit = culprit(format!("transform {}", transform.describe().name));
        self.0.steps.push(Step::plan(culprit.clone(), transform, setup).map_err(|fault| culprit.error(fault))?);
        Ok(self)
    }

    pub fn with(self, name: &str, options: &str) -> Self {
        self.try_with(built_in(name), options).unwrap()
    }

    pub fn rejecting(mut self, log: &Log, limit: u64) -> Self {
        self.0.rejects = Some(Arc::new(Rejects::new(Box::new(log.clone()), limit)));
        self
    }

    /// Reads the given ranges in turn, and checks the counts that they report.
    pub fn read(self, source: impl Source + 'static, ranges: &[u64]) -> Result<Vec<Node>> {
        let source = self.0.wrap(Arc::new(source), Arc::default());
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut all = Vec::new();
            for &range in ranges {
                let Payload { blocks, count } = source.read(range).await?;
                let rows = rows(block::collect(blocks).await?);
                assert_eq!(count.get(), Some(rows.len() as u64));
                all.extend(rows);
            }
            Ok(all)
        })
    }

    pub fn run(self, text: &str) -> Result<Vec<Node>> {
        self.read(Ranges::new(&[text]), &[0])
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.err().expect("it should fail").message;
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}
