//! Puts an interim result's questions to a legacy client, and repeats the request with its answers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::{Dispatcher, Mirrored};
use crate::caller::Requester;
use crate::protocol::input::{self, Kind};
use crate::protocol::{Code, Json, Object, Request, RpcError, ToolResult, clipped};

/// Ends a modern server's asking in a circle. A legacy server's own timeouts end its asking.
const MAX_ROUNDS: usize = 10;

/// A client that has vanished must not hold a server's call for ever.
const PATIENCE: Duration = Duration::from_secs(3600);

/// The pause before repeating a request that was only told to come back.
const POLL_PAUSE: Duration = Duration::from_millis(250);

impl Dispatcher {
    pub(super) async fn run_with_input(
        self: &Arc<Self>,
        mut request: Request,
        requester: &Arc<Requester>,
        mirrored: Option<&Mirrored>,
    ) -> Result<Object, RpcError> {
        let mut rounds = 0;
        loop {
            let result = self.run_method(&request, requester, mirrored).await?;
            if requester.revision.is_modern() || !input::is_required(&result) {
                return Ok(result);
            }
            rounds += usize::from(input::parked_state(&result).is_none());
            if rounds > MAX_ROUNDS {
                let reason = format!("The server asked for input over {MAX_ROUNDS} times.");
                return match request.method.as_str() {
                    "tools/call" => Ok(ToolResult::error(reason).members),
                    _ => Err(RpcError::new(Code::Internal, reason)),
                };
            }
            request.params.set(input::RESPONSES, Box::pin(answers_to(&result, requester)).await);
            request.params.remove(input::STATE);
            result
                .get(input::STATE)
                .inspect(|state| request.params.set(input::STATE, (*state).clone()));
        }
    }
}

/// A question that can't be put gets an error for its answer, so that its call ends in good order
/// and a batch keeps its other results.
async fn answers_to(result: &Object, requester: &Requester) -> Object {
    let questions = result.object(input::REQUESTS).unwrap_or_default();
    if questions.is_empty() {
        tokio::time::sleep(POLL_PAUSE).await;
    }
    let answer = async |(key, question): (&str, &Json)| {
        let late = || Err(RpcError::new(Code::Internal, "The client didn't answer within an hour"));
        let answer = timeout(PATIENCE, ask(question, requester)).await.unwrap_or_else(|_| late());
        (
            key.to_owned(),
            answer.unwrap_or_else(|error| Object::default().with(input::FAILED, error.0)).into(),
        )
    };
    tokio::select! {
        biased;
        // Repeating the request without answers finds out what is still wanted.
        () = requester.questions_changed.notified() => Object::default(),
        answers = join_all(questions.members().map(&answer).collect::<Vec<_>>()) => answers.into_iter().collect(),
    }
}

async fn ask(question: &Json, requester: &Requester) -> Result<Object, RpcError> {
    let question = question.object().unwrap_or_default();
    let (method, params) = (
        question.text("method").unwrap_or_default(),
        question.object("params").unwrap_or_default(),
    );
    let kind = Kind::of_method(&method)
        .filter(|kind| kind.undeclared(&params, &requester.capabilities).is_none());
    let unsupported = || {
        RpcError::new(
            Code::MethodNotFound,
            format!("The client doesn't support this {}", clipped(&method, 64)),
        )
    };
    let (kind, peer) = kind.zip(requester.peer.as_ref()).ok_or_else(unsupported)?;
    peer.ask(requester.outbox(), kind, &params).await
}
