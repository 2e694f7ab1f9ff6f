// RLtools' PPO, SAC or TD3 on its own Pendulum. The settings are the macros that begin with WORK_, and the argument
// is the seed. benchmarks/peers/process.py describes the requests.

#include <rl_tools/operations/cpu_mux.h>

#include <rl_tools/nn/optimizers/adam/instance/operations_generic.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/nn/layers/sample_and_squash/operations_generic.h>
#include <rl_tools/nn/layers/standardize/operations_generic.h>
#include <rl_tools/nn/layers/td3_sampling/operations_generic.h>
#include <rl_tools/nn_models/mlp_unconditional_stddev/operations_generic.h>
#include <rl_tools/nn_models/mlp/operations_generic.h>
#include <rl_tools/nn_models/sequential/operations_generic.h>
#include <rl_tools/nn/optimizers/adam/operations_generic.h>
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>

namespace rlt = rl_tools;

using Device = rlt::devices::DEVICE_FACTORY<>;
using Random = Device::SPEC::RANDOM::ENGINE<>;
using Index = Device::index_t;
using Types = rlt::numeric_types::Policy<float>;
using Unscaled = rlt::rl::environments::Pendulum<rlt::rl::environments::pendulum::Specification<float, Index>>;

struct Pendulum : Unscaled {};

// The algorithms have to be included after this, to find it.
namespace rl_tools {
template <typename Host, typename Action, typename Generator>
float reward(Host& device, Pendulum& env, Pendulum::Parameters& parameters, const Pendulum::State& state,
             const Action& action, const Pendulum::State& next, Generator& random) {
    return WORK_REWARD_SCALE * reward(device, static_cast<const Unscaled&>(env), parameters, state, action, next, random);
}
}

#if defined(WORK_PPO)
#include <rl_tools/rl/algorithms/ppo/loop/core/operations_generic.h>
#elif defined(WORK_SAC)
#include <rl_tools/rl/algorithms/sac/loop/core/operations_generic.h>
#else
#include <rl_tools/rl/algorithms/td3/loop/core/operations_generic.h>
#endif

#include <chrono>
#include <iostream>
#include <memory>
#include <string>

struct Adam : rlt::nn::optimizers::adam::DEFAULT_PARAMETERS_TENSORFLOW<Types> {
    static constexpr float ALPHA = WORK_LR;
};

template <typename Defaults>
struct Networks : Defaults {
    static constexpr Index STEP_LIMIT = 1'000'000'000;
    static constexpr Index EPISODE_STEP_LIMIT = Pendulum::EPISODE_STEP_LIMIT;
    static constexpr Index N_ENVIRONMENTS = WORK_ENVS;
    static constexpr Index ACTOR_HIDDEN_DIM = WORK_WIDTH;
    static constexpr Index CRITIC_HIDDEN_DIM = WORK_WIDTH;
    static constexpr auto ACTOR_ACTIVATION_FUNCTION = rlt::nn::activation_functions::WORK_ACTIVATION;
    static constexpr auto CRITIC_ACTIVATION_FUNCTION = rlt::nn::activation_functions::WORK_ACTIVATION;
};

#ifdef WORK_PPO
namespace algorithm = rlt::rl::algorithms::ppo;

struct Work : Networks<algorithm::loop::core::DefaultParameters<Types, Index, Pendulum>> {
    static constexpr Index ON_POLICY_RUNNER_STEPS_PER_ENV = WORK_ROLLOUT_STEPS;
    static constexpr Index DATASET_SIZE = WORK_ENVS * WORK_ROLLOUT_STEPS;
    static constexpr Index BATCH_SIZE = WORK_BATCH_SIZE;
    static constexpr bool NORMALIZE_OBSERVATIONS = WORK_NORMALIZE;
    using OPTIMIZER_PARAMETERS = Adam;
    struct PPO_PARAMETERS : algorithm::DefaultParameters<Types, Index, BATCH_SIZE> {
        static constexpr Index N_EPOCHS = WORK_EPOCHS;
        static constexpr float GAMMA = WORK_GAMMA;
        static constexpr float LAMBDA = WORK_LAMBDA;
        static constexpr float ACTION_ENTROPY_COEFFICIENT = WORK_ENTROPY;
        static constexpr float INITIAL_ACTION_STD = WORK_INITIAL_STD;
    };
};

// One optimizer steps the actor and then the critic, and counts both.
template <typename State>
Index updates(Device& device, State& state) {
    return rlt::get(device, state.actor_optimizer.age, 0) / 2;
}
#else
template <typename Defaults>
struct Replaying : Networks<Defaults> {
    static constexpr Index REPLAY_BUFFER_CAP = WORK_CAPACITY;
    static constexpr Index N_WARMUP_STEPS = WORK_WARM_UP;
    static constexpr Index N_WARMUP_STEPS_ACTOR = WORK_WARM_UP;
    static constexpr Index N_WARMUP_STEPS_CRITIC = WORK_WARM_UP;
    static constexpr bool COLLECT_EPISODE_STATS = false;
};

template <typename Defaults>
struct Learning : Defaults {
    static constexpr Index ACTOR_BATCH_SIZE = WORK_BATCH_SIZE;
    static constexpr Index CRITIC_BATCH_SIZE = WORK_BATCH_SIZE;
    static constexpr float GAMMA = WORK_GAMMA;
    static constexpr float ACTOR_POLYAK = 1 - WORK_TAU;
    static constexpr float CRITIC_POLYAK = 1 - WORK_TAU;
};

template <typename State>
Index updates(Device& device, State& state) {
    return rlt::get(device, state.actor_critic.critic_optimizers[0].age, 0);
}

#ifdef WORK_SAC
namespace algorithm = rlt::rl::algorithms::sac;

struct Work : Replaying<algorithm::loop::core::DefaultParameters<Types, Index, Pendulum>> {
    using ACTOR_OPTIMIZER_PARAMETERS = Adam;
    using ALPHA_OPTIMIZER_PARAMETERS = Adam;
    struct CRITIC_OPTIMIZER_PARAMETERS : Adam {
        static constexpr float ALPHA = WORK_CRITIC_LR;
    };
    struct SAC_PARAMETERS : Learning<algorithm::DefaultParameters<Types, Index, Pendulum::ACTION_DIM>> {
        static constexpr float ALPHA = WORK_TEMPERATURE;
    };
};
#else
namespace algorithm = rlt::rl::algorithms::td3;

struct Work : Replaying<algorithm::loop::core::DefaultParameters<Types, Index, Pendulum>> {
    static constexpr float EXPLORATION_NOISE = WORK_NOISE;
    using OPTIMIZER_PARAMETERS = Adam;
    using TD3_PARAMETERS = Learning<algorithm::DefaultParameters<Types, Index>>;
};
#endif
#endif

using Config = algorithm::loop::core::Config<Types, Index, Random, Pendulum, Work>;
using State = Config::State<Config>;
using Clock = std::chrono::steady_clock;
using Learner = std::remove_reference_t<decltype(rlt::get_actor(std::declval<State&>()))>;
using Policy = Learner::CHANGE_BATCH_SIZE<Index, 1>::CHANGE_CAPABILITY<rlt::nn::capability::Forward<>>;
template <Index WIDTH>
using Row = rlt::Tensor<rlt::tensor::Specification<float, Index, rlt::tensor::Shape<Index, 1, WIDTH>, false>>;

std::ostream answers(std::cout.rdbuf());

void train(Device& device, State& state, bool timed, double amount) {
    const auto first_step = state.step;
    const auto first_update = updates(device, state);
    const auto began = Clock::now();
    Index steps = 0;
    double seconds = 0;
    while ((timed ? seconds : steps) < amount) {
        rlt::step(device, state);
        steps = (state.step - first_step) * Config::ENVIRONMENT_STEPS_PER_LOOP_STEP;
        seconds = std::chrono::duration<double>(Clock::now() - began).count();
    }
    answers << steps << ' ' << updates(device, state) - first_update << ' ' << seconds;
}

int main(int, char** arguments) {
    std::cout.rdbuf(nullptr);  // What the library prints must not be taken for an answer.
    Device device;
    auto state = std::make_unique<State>();
    Policy policy;
    Policy::State<> memory;
    Policy::Buffer<> buffer;
    rlt::malloc(device, *state);
    rlt::malloc(device, policy);
    rlt::malloc(device, memory);
    rlt::malloc(device, buffer);
    rlt::init(device, *state, std::stoi(arguments[1]));

    std::string request;
    for (double amount; std::cin >> request >> amount; answers << std::endl) {
        if (request != "act") {
            train(device, *state, request == "seconds", amount);
            continue;
        }
        rlt::copy(device, device, rlt::get_actor(*state), policy);
        for (int row = 0; row < amount; row++) {
            Row<Pendulum::Observation::DIM> observation;
            Row<1> action;
            for (Index column = 0; column < Pendulum::Observation::DIM; column++) {
                std::cin >> rlt::data(observation)[column];
            }
            bool unused = false;
            rlt::evaluate_step(device, policy, observation, memory, action, buffer, unused, rlt::Mode<rlt::mode::Evaluation<>>{});
            answers << 2 * rlt::get(device, action, 0, 0) << ' ';  // It acts within 1, and Gymnasium's within 2.
        }
    }
}
