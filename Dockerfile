# The full image has a C compiler, for Arm, where Faust has no wheel.
FROM python:3.12 AS build
COPY . /source
RUN python -m venv /opt/gapmend && /opt/gapmend/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/gapmend /opt/gapmend
ENV PATH=/opt/gapmend/bin:$PATH \
    NUMBA_CACHE_DIR=/home/gapmend/kernels \
    GAPMEND_DATA_DIR=/data \
    GAPMEND_WEB_HOST=0.0.0.0
RUN useradd --create-home --uid 10001 gapmend && install -d -o gapmend /data
USER 10001
WORKDIR /home/gapmend
# Compile the kernels now. A container on another kind of processor does so again at its start.
RUN python -c "from gapmend.engine.replay import warm_up; \
from gapmend.models.network_settings import NetworkSettings; warm_up(NetworkSettings())"
VOLUME /data
EXPOSE 6066
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:6066/healthz')"]
ENTRYPOINT ["gapmend"]
CMD ["worker"]
