# For a GPU: docker build --build-arg DEVICE=cuda .
FROM python:3.14-slim
ARG DEVICE=cpu

WORKDIR /opt/nicheboard
COPY requirements.txt ./
# PyPI's PyTorch brings CUDA with it, which is several gigabytes.
RUN case "$DEVICE" in \
        cpu) index="--index-url https://download.pytorch.org/whl/cpu" ;; \
        cuda) index="" ;; \
        *) echo "DEVICE is cpu or cuda, and not $DEVICE." >&2; exit 1 ;; \
    esac \
    && pip install --no-cache-dir $index "$(grep '^torch==' requirements.txt)"

COPY pyproject.toml README.md ./
COPY analysis analysis
COPY dashboard dashboard
COPY assets assets
RUN sed -e '/^-e /d' -e '/^# Tests/,$d' requirements.txt > pinned.txt \
    && pip install --no-cache-dir -r pinned.txt .

RUN useradd --uid 1000 --create-home nicheboard && install -d -o nicheboard -m 700 /studies
USER 1000
WORKDIR /studies
VOLUME /studies

ENV NICHEBOARD_FOLDER=/studies NICHEBOARD_HOST=0.0.0.0 NICHEBOARD_PORT=8050
EXPOSE 8050
HEALTHCHECK --start-period=30s CMD python -I -c \
    "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/health' % os.environ['NICHEBOARD_PORT'])"
ENTRYPOINT ["nicheboard"]
CMD ["serve"]
