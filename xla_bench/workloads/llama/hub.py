"""Files from Hugging Face, through its own client and cache. Only this process ever sees the token."""

import logging
import os
from pathlib import Path

from xla_bench.installs import require_extra
from xla_bench.system.errors import InputError, XlaBenchError


def download(model_id: str, file: str, token: str | None) -> Path | None:
    """None if the model has no such file. Without a token, the client takes HF_TOKEN or the one saved at login."""
    require_extra("llama")
    import huggingface_hub
    from huggingface_hub import errors

    # It logs failed requests, and a failure can quote the header that holds the token.
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    try:
        return Path(huggingface_hub.hf_hub_download(model_id, file, token=token))
    except errors.HFValidationError:
        raise InputError(f"{model_id} is neither a folder nor a Hugging Face id.", "Check the path.") from None
    except errors.GatedRepoError:
        remedy = "Accept its licence on Hugging Face and give --hf_token or HF_TOKEN, or use --random_weights."
        raise InputError(f"{model_id} is gated, and no token that may read it was given.", remedy) from None
    except errors.RepositoryNotFoundError:
        remedy = "Check the spelling. A private model needs --hf_token or HF_TOKEN."
        raise InputError(f"{model_id} is not a folder, and Hugging Face shows no such model.", remedy) from None
    except Exception as error:  # the client passes on those of whichever HTTP library its release uses
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        reason = " ".join(str(error.__cause__ or error).split())
        for secret in filter(None, (token, os.environ.get("HF_TOKEN", "").strip())):
            reason = reason.replace(secret, "[token]")
        remedy = "Check the id, the token and the network, or name a folder that holds the model."
        raise XlaBenchError(f"cannot fetch {file} of {model_id}: {reason}", remedy) from None
