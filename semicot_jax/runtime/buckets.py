"""Makes `gs://` paths safe to share between hosts."""

from semicot_jax.errors import UserError


def connect(name: str) -> None:
    """Sets up access to a `gs://` path and checks that it can be listed. Ignores other paths.

    Call it before the first use of any path that may be in a bucket.
    """
    if not name.startswith("gs://"):
        return
    try:
        import fsspec
        import gcsfs.retry
    except ImportError as error:
        raise UserError(f"{name} needs gcsfs. Install semicot_jax with its `gcs` extra.") from error
    # gcsfs keeps listings forever, which hides all that other hosts and tensorstore write.
    # epath builds its one client without options, so this must be the default by then.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    bucket, _, folder = name.removeprefix("gs://").partition("/")
    if not bucket:
        raise UserError(f"{name} names no bucket. Write gs://BUCKET/FOLDER.")
    try:
        # `exists` would return False alike for a new folder, a missing bucket and denied access.
        fsspec.filesystem("gcs").ls(
            bucket, prefix=folder and f"{folder.rstrip('/')}/", max_results=1
        )
    except FileNotFoundError as error:
        raise UserError(f"{name}: there is no bucket {bucket!r}. Create it first.") from error
    except (OSError, ValueError, gcsfs.retry.HttpError) as error:
        raise UserError(
            f"{name} cannot be listed ({' '.join(str(error).split())}). Check the name and this "
            "account's access; `gcloud auth application-default login` signs in."
        ) from error
